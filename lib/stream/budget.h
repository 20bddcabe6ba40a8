/* The bound on the memory that all the streams of a loop hold together. */
#ifndef ROTA_STREAM_BUDGET_H
#define ROTA_STREAM_BUDGET_H

#include "stream/kept.h"
#include "stream/output.h"

/* If the loop is over its budget, closes the streams that hold the most, with -ENOBUFS. */
void rota__budget_enforce(rota_loop *loop);
/* Whether less than a quarter of it is left. */
bool rota__budget_is_tight(const rota_loop *loop);

static inline bool budget_is_tight(const rota_loop *loop)
{
    const struct stream_part *part = stream_part_of(loop);
    return UNLIKELY(part->buffered > part->safe_total / 2) && rota__budget_is_tight(loop);
}

/* Changes one buffer's part in the loop's total. */
static inline void budget_charge(rota_loop *loop, size_t *charged, size_t amount)
{
    stream_part_of(loop)->buffered += amount - *charged;
    *charged = amount;
}

/* A closed stream counts for nothing, since its memory is about to be freed. */
static inline void budget_recount(rota_loop *loop, struct stream *stream)
{
    bool counts = stream->life != LIFE_CLOSED;
    struct output *output = stream->output;
    if (stream->kept)
        budget_charge(loop, &stream->kept->charged, counts ? stream->kept->end : 0);
    if (output)
        budget_charge(loop, &output->charged,
                      counts ? output->wire.memory + output->plain.memory : 0);
}

/* For after a stream's buffers have changed. Any stream may be closed afterwards. */
static inline void budget_update(rota_loop *loop, struct stream *stream)
{
    budget_recount(loop, stream);
    const struct stream_part *part = stream_part_of(loop);
    if (UNLIKELY(part->buffered > part->safe_total))
        rota__budget_enforce(loop);
}

/* The program lets one stream hold this much, so the default budget must leave room for it. */
static inline void budget_allow_for(rota_loop *loop, size_t size)
{
    struct stream_part *part = stream_part_of(loop);
    part->largest_limit = LARGER(part->largest_limit, size);
}

#endif
