#include "stream/kept.h"

#include "stream/budget.h"

#include <string.h>

static size_t capacity_of(const struct kept_input *kept)
{
    return block_capacity(kept) - sizeof *kept;
}

/* Moves the bytes to a new block, with so much room before and after them. */
static bool move_bytes(rota_loop *loop, struct stream *stream, size_t before, size_t after)
{
    struct kept_input *old = stream->kept;
    struct span bytes = kept_bytes(old);
    struct kept_input *kept = loop_alloc(loop, sizeof *kept + before + bytes.size + after);
    if (!kept)
        return false;
    *kept = old ? *old : (struct kept_input){.arrived = loop->pace.read_at};
    kept->start = before;
    kept->end = before + bytes.size;
    memcpy(kept->bytes + before, bytes.data, bytes.size);
    loop_free(loop, old);
    stream->kept = kept;
    return true;
}

/* In both of these, room for half as much again keeps the copying linear. */

int rota__kept_append(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    ASSERT(size > 0 && !stream->offering);
    bool fits = stream->kept && size <= capacity_of(stream->kept) - stream->kept->end;
    /* Bytes that were refused were only the start of a message, which may be whole now. */
    bool is_backlog = stream->kept && (stream->holds & ~RECEIVING_HOLDS || stream->due & DUE_OFFER);
    if (!fits && !move_bytes(loop, stream, 0, kept_bytes(stream->kept).size / 2 + size))
        return -ENOMEM;
    memcpy(stream->kept->bytes + stream->kept->end, data, size);
    stream->kept->end += size;
    if (!is_backlog)
        stream->kept->arrived = loop->pace.input_since;
    budget_update(loop, stream);
    return 0;
}

int rota__kept_prepend(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    ASSERT(size > 0 && !stream->offering);
    bool fits = stream->kept && size <= stream->kept->start;
    if (!fits && !move_bytes(loop, stream, kept_bytes(stream->kept).size / 2 + size, 0))
        return -ENOMEM;
    stream->kept->start -= size;
    memcpy(stream->kept->bytes + stream->kept->start, data, size);
    kept_forget_search(stream);
    budget_update(loop, stream);
    return 0;
}

void rota__kept_consume(rota_loop *loop, struct stream *stream, size_t size)
{
    struct kept_input *kept = stream->kept;
    ASSERT(!stream->offering && size <= kept->end - kept->start);
    bool stays = kept_stays_after(kept, size);
    kept_skip(kept, size);
    if (kept->start == kept->end)
        loop_free(loop, rota__kept_take(loop, stream));
    else if (!stays && move_bytes(loop, stream, 0, 0))
        budget_recount(loop, stream);
}

struct kept_input *rota__kept_take(rota_loop *loop, struct stream *stream)
{
    ASSERT(!stream->offering);
    struct kept_input *kept = stream->kept;
    if (kept)
        budget_charge(loop, &kept->charged, 0);
    stream->kept = NULL;
    return kept;
}
