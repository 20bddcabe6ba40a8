/* Serving a stream from an async function. */
#include "core/callback.h"
#include "stream/stream.h"

/* The stream may be freed while the function waits, so only its handle is kept. */
static rota_value serve(rota_loop *loop, void *arg)
{
    const struct stream *stream = arg;
    rota_stream handle = stream_handle(loop, stream);
    stream->config->options.on_open_async(handle, stream->arg);
    rota_stream_close(handle);
    return rota_result(0);
}

void rota__stream_serve(rota_loop *loop, struct stream *stream)
{
    int error = rota_async_start(loop, serve, stream);
    if (error)
        rota__stream_fail(loop, stream, error);
    after_callback(loop);
}
