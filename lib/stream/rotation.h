/* Sharing the loop among streams.
 *
 * In each round, a stream may use one slice of the loop's time, and its input is offered as soon as
 * it comes. A stream that has spent its slice waits in a rotation, which slices.c serves between
 * polls. A new round begins when the rotation reaches a stream that joined during this one.
 *
 * Handshakes are dear from their first step, so they always wait. They have rotations of their own,
 * or a storm of them would make a round last for seconds.
 */
#ifndef ROTA_STREAM_ROTATION_H
#define ROTA_STREAM_ROTATION_H

#include "core/pace.h"
#include "stream/state.h"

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

/* Ends a step of the stream's, and returns whether the clock was read. That reading may cover other
 * streams' steps too, but only cheap ones, and they are charged for this one's just as often. */
static inline bool stream_end_step(rota_loop *loop, struct stream *stream)
{
    loop->pace.has_stepped = true;
    int64_t cost = pace_step(loop);
    if (LIKELY(cost == 0))
        return false;
    int64_t used = stream->handle.usage ^ loop->pace.round;
    used = (used > WHOLE_SLICE ? 0 : used) + cost / (SLICE / WHOLE_SLICE);
    stream->handle.usage = (uint16_t)(loop->pace.round | SMALLER(used, WHOLE_SLICE));
    return true;
}

#endif
