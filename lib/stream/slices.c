#include "stream/slices.h"

#include "stream/check.h"
#include "stream/deadline.h"
#include "stream/flow.h"
#include "stream/kept.h"
#include "stream/notify.h"
#include "stream/receive.h"
#include "stream/rotation.h"

static void serve_input(rota_loop *loop, struct stream *stream, int64_t joined)
{
    struct pace *pace = &loop->pace;
    int64_t waited = pace->waited = pace->read_at - joined;
    pace->input_since = stream->kept ? stream->kept->arrived : joined;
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
    rota__stream_notify(loop, stream);
    pace->input_since = pace->read_at;
    rota__stream_receive_in_slice(loop, stream);
    rota__stream_notify(loop, stream);
}

static void serve_writer(rota_loop *loop, struct stream *stream, int64_t joined)
{
    loop->pace.waited = loop->pace.read_at - joined;
    loop->pace.input_since = loop->pace.read_at;
    stream->extras->writer_waits = false;
    deadline_restart(loop, stream, WAIT_TRAFFIC);
    rota__stream_begin_slice(loop, stream);
}

static struct fifo *rotation_of(rota_loop *loop, enum rotation rotation)
{
    return &stream_part_of(loop)->rotations[rotation];
}

static bool has_waiting(rota_loop *loop, enum rotation rotation)
{
    return rotation_of(loop, rotation)->first;
}

/* Divides a slice among the streams that are waiting or have just had input, and forgives every
 * stream half of one part. */
static void share_out(rota_loop *loop, int64_t cost)
{
    struct stream_part *part = stream_part_of(loop);
    int64_t each = cost / (int64_t)(part->waiting + loop->pace.arrivals + 1);
    part->fair_share += each;
    loop->pace.forgiven += each / 2;
}

/* What a stream owes after its slice. It stays busy until it has rested for two polls, since its
 * peer's next request may well miss the first, or for longer if steps are dear. If it took less
 * than half its share, it is let off the difference. */
static int64_t debt_after(const struct pace *pace, int64_t cost, int64_t share)
{
    int64_t debt = SHORT_RUN + REST + 2 * SEND_COST + 2 * pace->typical;
    return LARGER(debt - LARGER(share / 2 - cost, 0), 0);
}

/* Streams that joined with no input in hand sit out a poll. By then the backend has stopped
 * receiving for them, and their peers have had their replies. */
static bool shallow_is_ready(rota_loop *loop)
{
    const struct rotation_entry *first =
        LIST_OBJECT(rotation_of(loop, ROTATION_SHALLOW)->first, struct rotation_entry, node);
    return first && first->first_turn <= loop->meter.turns;
}

static void run_slice(rota_loop *loop, enum rotation rotation)
{
    struct pace *pace = &loop->pace;
    struct stream_part *part = stream_part_of(loop);
    struct rotation_entry *first =
        LIST_OBJECT(fifo_take_first(rotation_of(loop, rotation)), struct rotation_entry, node);
    const struct rotation_entry entry = *first;
    loop_free(loop, first);
    part->waiting--;
    struct stream *stream = stream_find_any((rota_stream){loop, entry.id});
    if (!stream || stream->life == LIFE_CLOSED)
        return;
    int64_t polled_at = pace->input_since, began = pace->read_at;
    /* A stream that misses its slice owes nothing, or it would go to the back again on resuming. */
    bool misses_slice = !entry.is_writer && stream->holds & HOLD_PAUSED;
    pace->served = stream;
    part->slice_edges++;
    pace->must_give_way = false;
    stream_set_debt(pace, stream, 0);
    bool is_handshake = stream->transport == TRANSPORT_HANDSHAKING && !entry.is_writer;
    (entry.is_writer ? serve_writer : serve_input)(loop, stream, entry.since);
    pace->served = NULL;
    part->slice_edges++;
    if (!operation_is_wanted(&stream->receive))
        rota__stream_update_receiving(loop, stream);
    stream_check(stream);
    pace_end_step_now(loop);
    pace->input_since = polled_at;
    pace->waited = 0;
    if (is_handshake || misses_slice)
        return;
    int64_t cost = pace->read_at - began;
    share_out(loop, cost);
    int64_t debt = debt_after(pace, cost, part->fair_share - entry.fair_share);
    stream_set_debt(pace, stream, ticks_in(debt));
}

/* The poll that follows sends all the output, so when that is dear, the slices go on for longer.
 * None is begun late in the share, which it would overrun by nearly all its length. */
static bool has_time(const rota_loop *loop, int64_t began)
{
    const struct pace *pace = &loop->pace;
    int64_t limit = pace->share - SLICE / 2 + 4 * SEND_COST * LARGER(pace->first_sends - 1, 0);
    return pace->read_at - began < limit && loop_is_usable(loop);
}

/* Shallow streams are cheap to interrupt. So while they have the loop to themselves, it polls after
 * each short run, which is then all that another client waits for. */
static bool should_poll_early(rota_loop *loop, int64_t began)
{
    const struct pace *pace = &loop->pace;
    for (enum rotation rotation = ROTATION_DEEP; rotation < ROTATIONS; rotation++) {
        if (has_waiting(loop, rotation))
            return false;
    }
    return !pace->sliced && pace->read_at - began >= LARGER(SHORT_RUN, pace->others / 2);
}

static void serve_streams(rota_loop *loop)
{
    int64_t *lead = &stream_part_of(loop)->deep_lead;
    int64_t began = loop->pace.read_at;
    /* Near the loop's budget a whole round is served, to free the input and output that wait. */
    for (size_t round = stream_part_of(loop)->waiting;; round -= round > 0) {
        bool makes_room = round > 0 && budget_is_tight(loop) && loop_is_usable(loop);
        if (!makes_room && (!has_time(loop, began) || should_poll_early(loop, began)))
            return;
        if (makes_room)
            rota__loop_flush(loop);
        bool has_shallow = shallow_is_ready(loop);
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
    const struct stream_part *part = state;
    struct pace *pace = &loop->pace;
    rota__loop_flush(loop);
    pace_restart(pace, loop_now(loop));
    pace->rest = 0;
    int64_t start = pace->read_at;
    serve_streams(loop);
    serve_handshakes(loop);
    pace->sliced += pace->read_at - start;
    pace->has_stepped = false;
    if (part->waiting == 0)
        loop->backlogged = NULL;
}
