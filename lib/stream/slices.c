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

static struct fifo *rotation_of(rota_loop *loop, enum rotation rotation)
{
    return &stream_part_of(loop)->rotations[rotation];
}

static bool has_waiting(rota_loop *loop, enum rotation rotation)
{
    return rotation_of(loop, rotation)->first;
}

static void run_slice(rota_loop *loop, enum rotation rotation)
{
    struct pace *pace = &loop->pace;
    struct rotation_entry *first =
        LIST_OBJECT(fifo_take_first(rotation_of(loop, rotation)), struct rotation_entry, node);
    const struct rotation_entry entry = *first;
    loop_free(loop, first);
    if (rotation == ROTATION_SHALLOW && entry.round == pace->round)
        pace->round += NEXT_ROUND;
    struct stream *stream = stream_find_any((rota_stream){loop, entry.id});
    if (!stream || stream->life == LIFE_CLOSED)
        return;
    stream->handle.usage = pace->round;
    int64_t polled_at = pace->input_since;
    pace->input_since = stream->kept ? stream->kept->arrived : entry.since;
    pace->served = stream;
    serve(loop, stream, pace->read_at - entry.since);
    pace->served = NULL;
    pace_end_step_now(loop);
    pace->input_since = polled_at;
}

/* The poll that follows sends all the output, so when that is dear, the slices go on for longer.
 * None is begun late in the share, which it would overrun by nearly all its length. */
static bool has_time(const rota_loop *loop, int64_t began)
{
    const struct pace *pace = &loop->pace;
    int64_t limit = pace->share - SLICE / 2 + 4 * SEND_COST * LARGER(pace->first_sends - 1, 0);
    return pace->read_at - began < limit && loop_is_usable(loop);
}

static void serve_streams(rota_loop *loop)
{
    int64_t *lead = &stream_part_of(loop)->deep_lead;
    for (int64_t began = loop->pace.read_at; has_time(loop, began);) {
        bool has_shallow = has_waiting(loop, ROTATION_SHALLOW);
        bool has_deep = has_waiting(loop, ROTATION_DEEP);
        if (!has_shallow && !has_deep)
            return;
        bool is_deep = has_deep && (!has_shallow || *lead < 0);
        int64_t before = loop->pace.read_at;
        run_slice(loop, is_deep ? ROTATION_DEEP : ROTATION_SHALLOW);
        int64_t cost = loop->pace.read_at - before;
        *lead = has_shallow && has_deep ? *lead + (is_deep ? cost : -cost) : 0;
    }
}

static void serve_handshakes(rota_loop *loop)
{
    for (int64_t began = loop->pace.read_at; has_time(loop, began);) {
        enum rotation rotation =
            has_waiting(loop, ROTATION_ANSWERS) ? ROTATION_ANSWERS : ROTATION_HANDSHAKES;
        if (!has_waiting(loop, rotation))
            return;
        rota__loop_flush(loop);
        run_slice(loop, rotation);
    }
}

void rota__streams_run_slices(rota_loop *loop, void *state)
{
    (void)state;
    struct pace *pace = &loop->pace;
    rota__loop_flush(loop);
    pace_restart(pace, loop_now(loop));
    int64_t start = pace->read_at;
    serve_streams(loop);
    serve_handshakes(loop);
    pace->sliced += pace->read_at - start;
    pace->has_stepped = false;
    for (enum rotation rotation = 0; rotation < ROTATIONS; rotation++) {
        if (has_waiting(loop, rotation))
            return;
    }
    loop->backlogged = NULL;
}
