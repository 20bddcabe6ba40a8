/* Awaitable writes: an ordinary write, and then a wait for the drain if it returned 1. */
#include "async/waiters.h"
#include "stream/hook.h"
#include "stream/output.h"
#include "stream/write.h"

struct writers {
    struct stream_hook hook;
    const struct stream *stream;
    struct waiters line;
};

static void drained(rota_loop *loop, struct stream_hook *hook)
{
    rota__waiters_finish_all(loop, &CONTAINER_OF(hook, struct writers, hook)->line, 0);
}

static void output_failed(rota_loop *loop, struct stream_hook *hook)
{
    struct writers *writers = CONTAINER_OF(hook, struct writers, hook);
    rota__waiters_finish_all(loop, &writers->line, output_error(writers->stream));
}

static void closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct writers *writers = CONTAINER_OF(hook, struct writers, hook);
    rota__waiters_finish_all(loop, &writers->line, status);
    loop_free(loop, writers);
}

static const struct stream_hook_calls writers_calls = {
    .drained = drained,
    .output_failed = output_failed,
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
    writers->hook.calls = &writers_calls;
    writers->stream = stream;
    waiters_init(&writers->line);
    if (rota__stream_add_hook(loop, stream, &writers->hook) == 0)
        return writers;
    loop_free(loop, writers);
    return NULL;
}

rota_promise rota_stream_write_async(rota_stream handle, const void *data, size_t size)
{
    rota_loop *loop = handle.loop;
    struct stream *stream = stream_find(handle);
    int result = rota_stream_write(handle, data, size);
    if (result < 0)
        return rota__rejected(loop, result);
    /* If a send fails, the function may go on to read why. */
    if (LIKELY(stream->extras) || rota__stream_extras(loop, stream))
        stream->extras->is_awaited = true;
    /* A write whose own send has failed waits to hear why. */
    if (LIKELY(result == 0 && stream_takes_writes(stream)))
        return rota_promise_of(loop, (rota_value){0});
    struct writers *writers = writers_of(loop, stream);
    return writers ? rota__waiters_join(loop, &writers->line) : rota__rejected(loop, -ENOMEM);
}
