#include "stream/slices.h"

#include "stream/check.h"
#include "stream/deadline.h"
#include "stream/kept.h"
#include "stream/notify.h"
#include "stream/receive.h"
#include "stream/rotation.h"

static void serve(rota_loop *loop, struct stream *stream, int64_t waited)
{
    stream->holds &= (uint8_t)~HOLD_ROTATION;
    stream->handle.usage = loop->pace.round;
    if (stream->transport == TRANSPORT_HANDSHAKING) {
        rota__deadlines_excuse_wait(loop, stream, waited);
        rota__stream_continue_handshake(loop, stream);
    } else {
        if (loop->clock == ROTA_CLOCK_REAL)
            histogram_add(&loop->meter.lag, waited);
        deadline_restart(loop, stream, WAIT_TRAFFIC);
        deadline_restart(loop, stream, WAIT_INPUT);
    }
    rota__stream_begin_slice(loop, stream);
    stream_check(stream);
}

static void run_slice(rota_loop *loop, struct fifo *rotation, bool counts_rounds)
{
    struct pace *pace = &loop->pace;
    struct rotation_entry *first =
        LIST_OBJECT(fifo_take_first(rotation), struct rotation_entry, node);
    const struct rotation_entry entry = *first;
    loop_free(loop, first);
    if (counts_rounds && entry.round == pace->round)
        pace->round += NEXT_ROUND;
    struct stream *stream = stream_find_any((rota_stream){loop, entry.id});
    if (!stream || stream->life == LIFE_CLOSED)
        return;
    int64_t polled_at = pace->input_since;
    pace->input_since = stream->kept ? stream->kept->arrived : entry.since;
    serve(loop, stream, pace->read_at - entry.since);
    pace_end_step_now(loop);
    pace->input_since = polled_at;
}

/* The poll that follows sends all the output, so when that is dear, the slices go on for longer. */
static bool has_time(const rota_loop *loop, int64_t began)
{
    const struct pace *pace = &loop->pace;
    return pace->read_at - began < pace->share + 4 * SEND_COST * LARGER(pace->first_sends - 1, 0) &&
           loop_is_usable(loop);
}

void rota__streams_run_slices(rota_loop *loop, void *state)
{
    struct fifo *rotations = ((struct stream_part *)state)->rotations;
    struct fifo *backlog = &rotations[ROTATION_BACKLOG], *answers = &rotations[ROTATION_ANSWERS],
                *handshakes = &rotations[ROTATION_HANDSHAKES];
    struct pace *pace = &loop->pace;
    rota__loop_flush(loop);
    pace_restart(pace, loop_now(loop));
    int64_t start = pace->read_at;
    while (backlog->first && has_time(loop, start))
        run_slice(loop, backlog, true);
    int64_t middle = pace->read_at;
    while ((answers->first || handshakes->first) && has_time(loop, middle)) {
        rota__loop_flush(loop);
        run_slice(loop, answers->first ? answers : handshakes, false);
    }
    pace->sliced += pace->read_at - start;
    pace->has_stepped = false;
    if (!backlog->first && !answers->first && !handshakes->first)
        loop->backlogged = NULL;
}
