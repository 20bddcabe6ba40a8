#include "stream/kept.h"

#include "backends/attempt.h"
#include "stream/budget.h"

#include <string.h>

static size_t capacity_of(const struct kept_input *kept)
{
    return block_capacity(kept) - sizeof *kept;
}

/* For a block that is about to leave the stream. */
static void end_forecast(rota_loop *loop, struct stream *stream)
{
    if (!stream->extras || !stream->extras->has_forecast)
        return;
    ASSERT(stream->kept);
    stream->extras->has_forecast = false;
    stream_part_of(loop)->forecast -= capacity_of(stream->kept);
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
    end_forecast(loop, stream);
    loop_free(loop, old);
    stream->kept = kept;
    return true;
}

static void count_appended(rota_loop *loop, struct stream *stream, size_t size)
{
    struct kept_input *kept = stream->kept;
    /* Bytes that were refused were only the start of a message, which may be whole now. */
    bool is_backlog =
        kept->start < kept->end && (stream->holds & ~RECEIVING_HOLDS || stream->due & DUE_OFFER);
    if (!is_backlog)
        kept->arrived = loop->pace.input_since;
    kept->end += size;
}

/* In each of these, room for half as much again keeps the copying linear. */

int rota__kept_append(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    ASSERT(size > 0 && !stream->offering);
    bool fits = stream->kept && size <= capacity_of(stream->kept) - stream->kept->end;
    if (!fits && !move_bytes(loop, stream, 0, kept_bytes(stream->kept).size / 2 + size))
        return -ENOMEM;
    memcpy(stream->kept->bytes + stream->kept->end, data, size);
    count_appended(loop, stream, size);
    budget_update(loop, stream);
    return 0;
}

/* Room for bytes that may never come must not cost any stream its connection. So it stays out of
 * the loop's budget, and has an allowance of its own, past which messages are copied instead. */
static bool move_to_forecast(rota_loop *loop, struct stream *stream, size_t capacity)
{
    struct stream_part *part = stream_part_of(loop);
    if (part->forecast + capacity > part->safe_total / 4 ||
        !move_bytes(loop, stream, 0, capacity - kept_bytes(stream->kept).size))
        return false;
    stream->extras->has_forecast = true;
    part->forecast += capacity_of(stream->kept);
    return true;
}

struct iovec rota__kept_lend_room(rota_loop *loop, struct stream *stream, size_t expected)
{
    ASSERT(!stream->offering);
    struct kept_input *kept = stream->kept;
    size_t size = kept_bytes(kept).size;
    /* The start of a message is moved to the front while that is cheap, so that the rest fits. */
    if (kept && kept->start > 0 && size <= MAX_BYTES_PER_RECEIVE) {
        memmove(kept->bytes, kept->bytes + kept->start, size);
        kept->start = 0;
        kept->end = size;
    }
    bool stays =
        kept && kept->end < capacity_of(kept) && expected <= capacity_of(kept) - kept->start;
    if (!stays && !move_to_forecast(loop, stream, LARGER(expected, size + size / 2 + 1)))
        return (struct iovec){NULL, 0};
    return (struct iovec){stream->kept->bytes + stream->kept->end,
                          capacity_of(stream->kept) - stream->kept->end};
}

void rota__kept_return_room(rota_loop *loop, struct stream *stream, size_t size)
{
    if (size > 0)
        count_appended(loop, stream, size);
    size_t total = kept_bytes(stream->kept).size;
    if (total == 0)
        loop_free(loop, rota__kept_take(loop, stream));
    else if (total < START_OF_MESSAGE)
        move_bytes(loop, stream, 0, 0);
    budget_update(loop, stream);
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

static struct kept_input *release_block(rota_loop *loop, struct stream *stream)
{
    struct kept_input *kept = stream->kept;
    if (kept)
        budget_charge(loop, &kept->charged, 0);
    end_forecast(loop, stream);
    stream->kept = NULL;
    return kept;
}

struct kept_input *rota__kept_take(rota_loop *loop, struct stream *stream)
{
    ASSERT(!stream->offering);
    return release_block(loop, stream);
}

struct kept_input *rota__kept_take_front(rota_loop *loop, struct stream *stream, size_t size)
{
    struct kept_input *kept = stream->kept;
    size_t capacity = capacity_of(kept);
    size_t rest = kept->end - kept->start - size;
    if (size < WORTH_SHRINKING || size < capacity / 4 || rest > size || kept->start > 0 ||
        size == capacity)
        return NULL;
    struct kept_input *successor = rest ? loop_alloc(loop, sizeof *kept + rest) : NULL;
    if (rest && !successor)
        return NULL;
    if (successor) {
        *successor = (struct kept_input){.end = rest, .arrived = kept->arrived};
        memcpy(successor->bytes, kept->bytes + size, rest);
    }
    release_block(loop, stream);
    stream->kept = successor;
    budget_recount(loop, stream);
    return kept;
}
