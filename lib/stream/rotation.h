/* Sharing the loop among streams.
 *
 * In each round, a stream may use one slice of the loop's time, and its input is offered as soon as
 * it comes. A stream that has spent its slice waits for another in a rotation, which slices.c
 * serves between polls. A new round begins when that reaches a stream that joined during this one.
 * Many streams may be ready at once, so when a batch has lasted for a slice, each waits after a
 * short run.
 *
 * A stream that has more input than one slice will take is deep, and waits in a second rotation.
 * The two get equal time. So a client that is a little over its share is not lost among floods, and
 * one busy connection can keep up beside many that each ask less.
 *
 * Handshakes are dear from their first step, so they always wait. They have rotations of their own,
 * or a storm of them would make a round last for seconds.
 */
#ifndef ROTA_STREAM_ROTATION_H
#define ROTA_STREAM_ROTATION_H

#include "core/pace.h"
#include "stream/state.h"

#define SHORT_RUN (100 * MICROSECOND)

/* A handle's `usage` has the number of a round, and below it the part of a slice that was used in
 * that round. The loop's `round` has the number in the same bits. */
enum { WHOLE_SLICE = 1023, NEXT_ROUND = WHOLE_SLICE + 1 };

/* It does not hold its stream, whose close must not wait for a slice. */
struct rotation_entry {
    struct fifo_node node;
    uint64_t id;
    int64_t since;
    uint16_t round;
};

/* Sets HOLD_ROTATION, and leaves receiving to stop when more input comes. Returns false if memory
 * has run out; the caller then does its work at once. */
bool rota__stream_join_rotation(rota_loop *loop, struct stream *stream);
/* The kind's `close`. */
void rota__streams_drop_rotations(rota_loop *loop, void *part);

static inline bool stream_has_spent_slice(const rota_loop *loop, const struct stream *stream)
{
    return UNLIKELY((stream->handle.usage ^ loop->pace.round) == WHOLE_SLICE);
}

static inline bool stream_must_give_way(const rota_loop *loop, const struct stream *stream)
{
    return stream_has_spent_slice(loop, stream) || UNLIKELY(loop->pace.overrunning == stream);
}

/* Ends a step of the stream's, and returns whether the clock was read. That reading may cover other
 * streams' steps too, but only cheap ones, and they are charged for this one's just as often. */
static inline bool stream_end_step(rota_loop *loop, struct stream *stream)
{
    struct pace *pace = &loop->pace;
    pace->has_stepped = true;
    int64_t cost = pace_step(loop);
    if (LIKELY(cost == 0))
        return false;
    const int64_t part = SLICE / WHOLE_SLICE;
    int64_t used = stream->handle.usage ^ pace->round;
    used = (used > WHOLE_SLICE ? 0 : used) + (cost + part / 2) / part;
    stream->handle.usage = (uint16_t)(pace->round | SMALLER(used, WHOLE_SLICE));
    pace->run = cost + (pace->runner == stream ? pace->run : 0);
    pace->runner = stream;
    if (pace->run >= SHORT_RUN && !pace->served && pace->read_at - pace->input_since >= SLICE)
        pace->overrunning = stream;
    return true;
}

#endif
