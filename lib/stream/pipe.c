/* Piping one stream into another. */
#include "core/callback.h"
#include "stream/output.h"

struct pipe {
    struct stream_hook reading;
    struct stream_hook writing;
    struct stream *source; /* each is NULL once it has let go of its hook */
    struct stream *sink;
    rota_status_fn *done;
    void *arg;
};

static void finish(rota_loop *loop, struct pipe *pipe, int status)
{
    struct pipe ended = *pipe;
    if (pipe->source)
        rota__stream_detach(loop, pipe->source, &pipe->reading);
    if (pipe->sink)
        rota__stream_detach(loop, pipe->sink, &pipe->writing);
    loop_free(loop, pipe);
    if (ended.done) {
        callback_begin(loop, "pipe", (any_fn *)ended.done);
        ended.done(loop, status, ended.arg);
        callback_end(loop);
    }
}

static size_t forward(rota_loop *loop, struct stream_hook *hook, const char *data, size_t size)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, reading);
    int result = rota__stream_write(loop, pipe->sink, data, size);
    if (result != 0)
        rota__stream_hold_input(loop, pipe->source, STREAM_HELD, true);
    /* A sink that has closed will say so itself. One that was only shut down would not. */
    if (result < 0 && !stream_is_closed(pipe->sink))
        rota__stream_fail(loop, pipe->source, result);
    return result < 0 ? 0 : size;
}

static void sink_drained(rota_loop *loop, struct stream_hook *hook)
{
    const struct pipe *pipe = CONTAINER_OF(hook, struct pipe, writing);
    rota__stream_hold_input(loop, pipe->source, STREAM_HELD, false);
}

static bool source_ended(rota_loop *loop, struct stream_hook *hook)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, reading);
    rota__stream_shutdown(loop, pipe->sink);
    finish(loop, pipe, 0);
    return true;
}

/* If the source failed, its last words go out if they can at once, and then a reset tells the
 * sink's peer not to take them for the whole. */
static void source_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, reading);
    pipe->source = NULL;
    if (status && pipe->sink->output)
        rota__output_send_now(loop, pipe->sink);
    if (status)
        rota__stream_fail(loop, pipe->sink, -ECONNABORTED);
    else
        rota__stream_shutdown(loop, pipe->sink);
    finish(loop, pipe, status);
}

static void sink_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, writing);
    pipe->sink = NULL;
    if (status)
        rota__stream_fail(loop, pipe->source, -ECONNABORTED);
    else
        rota__stream_close(loop, pipe->source);
    finish(loop, pipe, status ? status : -EPIPE);
}

static const struct stream_hook_calls reading_calls = {
    .data = forward,
    .end = source_ended,
    .closed = source_closed,
};

static const struct stream_hook_calls writing_calls = {
    .drained = sink_drained,
    .closed = sink_closed,
};

int rota_stream_pipe(rota_stream source, rota_stream sink, rota_status_fn *done, void *arg)
{
    rota_loop *loop = source.loop;
    struct pipe model = {
        {&reading_calls}, {&writing_calls}, stream_find(source), stream_find(sink), done, arg};
    if (!model.source || !model.sink)
        return stale_error(loop);
    if (sink.loop != loop)
        return -EXDEV;
    if (model.sink->state & STREAM_SHUTTING)
        return -EPIPE;
    if (rota__stream_hook(model.sink, &writing_calls))
        return -EBUSY;
    struct pipe *pipe = loop_alloc(loop, sizeof *pipe);
    if (!pipe)
        return -ENOMEM;
    *pipe = model;
    int error = rota__stream_attach(loop, pipe->sink, &pipe->writing);
    if (!error && (error = rota__stream_attach(loop, pipe->source, &pipe->reading)) != 0)
        rota__stream_detach(loop, pipe->sink, &pipe->writing);
    if (error)
        loop_free(loop, pipe);
    return error;
}
