/* Piping one stream into another. */
#include "core/callback.h"
#include "stream/ending.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/output.h"
#include "stream/write.h"

struct pipe {
    struct stream_hook reading;
    struct stream_hook writing;
    struct stream *source; /* each is NULL once it has let go of its hook */
    struct stream *sink;
    rota_status_fn *done;
    void *arg;
};

static const struct stream_hook_calls reading_calls;

static void finish(rota_loop *loop, struct pipe *pipe, int status)
{
    struct pipe ended = *pipe;
    if (pipe->source)
        rota__stream_remove_hook(loop, pipe->source, &pipe->reading);
    if (pipe->sink)
        rota__stream_remove_hook(loop, pipe->sink, &pipe->writing);
    loop_free(loop, pipe);
    if (ended.done) {
        callback_begin(loop, "pipe", (any_fn *)ended.done);
        ended.done(loop, status, ended.arg);
        callback_end(loop);
    }
}

static size_t forward(rota_loop *loop, struct stream_hook *hook, struct offer *offer)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, reading);
    if (output_error(pipe->sink))
        return offer->size; /* see sink_failed() */
    int result = rota__stream_write(loop, pipe->sink, offer->data, offer->size);
    if (result != 0)
        rota__stream_hold_input(loop, pipe->source, HOLD_READER, true);
    /* A sink that has closed will say so itself. One that was only shut down would not. */
    if (result < 0 && stream_is_live(pipe->sink))
        rota__stream_abort_after_output(loop, pipe->source, result);
    return result < 0 ? 0 : offer->size;
}

static void sink_drained(rota_loop *loop, struct stream_hook *hook)
{
    const struct pipe *pipe = CONTAINER_OF(hook, struct pipe, writing);
    rota__stream_hold_input(loop, pipe->source, HOLD_READER, false);
}

static bool is_piped_both_ways(const struct pipe *pipe)
{
    struct stream_hook *back = rota__stream_find_hook(pipe->sink, &reading_calls);
    return back && CONTAINER_OF(back, struct pipe, reading)->sink == pipe->source;
}

/* The sink's peer may have answered before it went. If that answer is being piped to the source,
 * the source must stay open for it, and its input is discarded meanwhile. */
static void sink_failed(rota_loop *loop, struct stream_hook *hook)
{
    const struct pipe *pipe = CONTAINER_OF(hook, struct pipe, writing);
    if (is_piped_both_ways(pipe))
        rota__stream_hold_input(loop, pipe->source, HOLD_READER, false);
    else
        rota__stream_abort_after_output(loop, pipe->source, -ECONNABORTED);
}

/* `status` is 0 if the source's input was whole. A reset, after all that did arrive, tells the
 * sink's peer not to take a part for the whole. */
static void pass_end_on(rota_loop *loop, struct pipe *pipe, int status)
{
    struct stream *sink = pipe->sink;
    int sink_error = output_error(sink);
    /* A sink that nobody reads is like a pipe: its peer sees the end when the last copy closes. */
    if (!status)
        rota__stream_end_output(loop, sink, !stream_has_consumer(sink));
    else if (!sink_error)
        rota__stream_abort_after_output(loop, sink, -ECONNABORTED);
    finish(loop, pipe, sink_error ? sink_error : status);
}

static void source_ended(rota_loop *loop, struct stream_hook *hook)
{
    pass_end_on(loop, CONTAINER_OF(hook, struct pipe, reading), 0);
}

static void source_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, reading);
    pipe->source = NULL;
    pass_end_on(loop, pipe, status);
}

static void sink_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, writing);
    pipe->sink = NULL;
    if (status)
        rota__stream_abort_after_output(loop, pipe->source, -ECONNABORTED);
    else
        rota__stream_close(loop, pipe->source);
    finish(loop, pipe, status ? status : -EPIPE);
}

static const struct stream_hook_calls reading_calls = {
    .data = forward,
    .end = source_ended,
    .ignores_backpressure = true,
    .closed = source_closed,
};

static const struct stream_hook_calls writing_calls = {
    .drained = sink_drained,
    .output_failed = sink_failed,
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
    if (!stream_takes_writes(model.sink))
        return -EPIPE;
    if (rota__stream_find_hook(model.sink, &writing_calls))
        return -EBUSY;
    struct pipe *pipe = loop_alloc(loop, sizeof *pipe);
    if (!pipe)
        return -ENOMEM;
    *pipe = model;
    int error = rota__stream_add_hook(loop, pipe->sink, &pipe->writing);
    if (!error && (error = rota__stream_add_hook(loop, pipe->source, &pipe->reading)) != 0)
        rota__stream_remove_hook(loop, pipe->sink, &pipe->writing);
    if (error)
        loop_free(loop, pipe);
    return error;
}
