/* Awaitable writes: an ordinary write, and then a wait for the drain if it returned 1, or for a
 * slice if the writer has kept the loop for that long. */
#include "async/waiters.h"
#include "stream/hook.h"
#include "stream/output.h"
#include "stream/rotation.h"
#include "stream/write.h"

struct writers {
    struct stream_hook hook;
    struct stream *stream;
    struct waiters line;       /* for the drain */
    struct waiters giving_way; /* for a slice */
    size_t backlog;            /* its kept input, when it was last given another slice */
};

/* Many writers may get room at once, so when that has taken a slice, the rest take turns. */
static void drained(rota_loop *loop, struct stream_hook *hook)
{
    struct writers *writers = CONTAINER_OF(hook, struct writers, hook);
    if (anyone_waits(&writers->line) && batch_length(&loop->pace) - loop->pace.sliced >= SLICE &&
        rota__stream_queue_writer(loop, writers->stream))
        rota__waiters_move_all(&writers->line, &writers->giving_way);
    else
        rota__waiters_finish_all(loop, &writers->line, 0);
}

static void output_failed(rota_loop *loop, struct stream_hook *hook)
{
    struct writers *writers = CONTAINER_OF(hook, struct writers, hook);
    rota__waiters_finish_all(loop, &writers->line, output_error(writers->stream));
}

static void slice_begun(rota_loop *loop, struct stream_hook *hook)
{
    struct writers *writers = CONTAINER_OF(hook, struct writers, hook);
    writers->backlog = 0;
    rota__waiters_finish_all(loop, &writers->giving_way, 0);
}

static void closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct writers *writers = CONTAINER_OF(hook, struct writers, hook);
    rota__waiters_finish_all(loop, &writers->giving_way, 0);
    rota__waiters_finish_all(loop, &writers->line, status);
    loop_free(loop, writers);
}

static const struct stream_hook_calls writers_calls = {
    .drained = drained,
    .output_failed = output_failed,
    .slice_begun = slice_begun,
    .closed = closed,
};

/* NULL when out of memory. */
static struct writers *writers_of(rota_loop *loop, struct stream *stream)
{
    struct stream_hook *hook = rota__stream_find_hook(stream, &writers_calls);
    if (hook)
        return CONTAINER_OF(hook, struct writers, hook);
    struct writers *writers = loop_alloc(loop, sizeof *writers);
    if (!writers)
        return NULL;
    *writers = (struct writers){{&writers_calls}, stream};
    if (rota__stream_add_hook(loop, stream, &writers->hook) == 0)
        return writers;
    loop_free(loop, writers);
    return NULL;
}

/* The work that led up to a turn's first write does not count, or the body of a dear reply would
 * wait a whole round behind its header. The count starts again wherever a slice begins or ends.
 */
static bool has_produced_for_a_slice(rota_loop *loop, struct stream *stream)
{
    struct stream_extras *extras = stream->extras;
    if (!extras || !stream_end_step(loop, stream))
        return false;
    uint16_t now = (uint16_t)(loop->pace.read_at / MICROSECOND);
    uint16_t part_of_turn = (uint16_t)(loop->meter.turns + stream_part_of(loop)->slice_edges);
    if (extras->producing_turn != part_of_turn) {
        extras->producing_turn = part_of_turn;
        extras->producing_since = now;
    }
    return (uint16_t)(now - extras->producing_since) >= SLICE / MICROSECOND;
}

/* A function that waits to write reads nothing meanwhile. So near the loop's budget, one that is
 * working through its input is given another slice. */
static bool must_go_on_reading(const rota_loop *loop, struct writers *writers)
{
    size_t before = writers->backlog;
    writers->backlog = kept_bytes(writers->stream->kept).size;
    if (writers->backlog == 0 || writers->backlog == before || !budget_is_tight(loop))
        return false;
    writers->stream->extras->producing_since = (uint16_t)(loop->pace.read_at / MICROSECOND);
    return true;
}

/* The peer can bring a failure about at any time, and on_close tells of it. */
static COLD rota_promise refuse(rota_stream handle, int error)
{
    const struct stream *stream = stream_find(handle);
    bool has_failed = !stream || output_error(stream) || stream->status;
    return has_failed ? rota__rejected_quietly(handle.loop, error)
                      : rota__rejected(handle.loop, error);
}

static const struct promised_calls room_calls = {"room to write", rota__waiters_cancel,
                                                 .fails_quietly = true};

rota_promise rota_stream_write_async(rota_stream handle, const void *data, size_t size)
{
    rota_loop *loop = handle.loop;
    struct stream *stream = stream_find(handle);
    int result = rota_stream_write(handle, data, size);
    if (result < 0)
        return refuse(handle, result);
    /* If a send fails, the function may go on to read why. */
    if (LIKELY(stream->extras) || rota__stream_extras(loop, stream))
        stream->extras->is_awaited = true;
    /* A write whose own send has failed waits to hear why. */
    if (UNLIKELY(result != 0 || !stream_takes_writes(stream))) {
        struct writers *writers = writers_of(loop, stream);
        return writers ? rota__waiters_join(loop, &writers->line, &room_calls, 0)
                       : rota__rejected(loop, -ENOMEM);
    }
    if (UNLIKELY(has_produced_for_a_slice(loop, stream))) {
        struct writers *writers = writers_of(loop, stream);
        if (writers && !must_go_on_reading(loop, writers) &&
            rota__stream_queue_writer(loop, stream))
            return rota__waiters_join(loop, &writers->giving_way, &room_calls, 0);
    }
    return rota_promise_of(loop, (rota_value){0});
}
