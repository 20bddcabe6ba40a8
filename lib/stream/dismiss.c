/* Ending accepted streams, all together, when their server shuts down. */
#include "core/callback.h"
#include "stream/ending.h"
#include "stream/stream.h"

static bool comes_from(const struct stream *stream, const struct stream_origin *origin)
{
    const struct stream_origin *own = &stream->config->origin;
    return stream_is_accepted(stream) &&
           (!origin || (own->gone == origin->gone && own->id == origin->id));
}

static void for_each_accepted(rota_loop *loop, const struct stream_origin *origin,
                              void (*visit)(rota_loop *loop, struct stream *stream))
{
    struct part *streams = part_find(loop, &rota__stream_kind);
    if (!streams)
        return;
    struct stream *stream;
    SLAB_FOR_EACH (&streams->handles, index, stream) {
        if (comes_from(stream, origin))
            visit(loop, stream);
    }
}

static void dismiss(rota_loop *loop, struct stream *stream)
{
    rota_stream_fn *callback = stream->config->options.on_server_shutdown;
    if (!callback || !stream_is_live(stream) || stream->dismissed)
        return;
    stream->dismissed = true;
    /* The program has yet to hear of one that is still opening. */
    if (stream->holds & HOLD_OPENING)
        rota__stream_close(loop, stream);
    else
        CALL_BACK(loop, "server shutdown", callback, stream_handle(loop, stream), stream->arg);
}

static void time_out(rota_loop *loop, struct stream *stream)
{
    rota__stream_close_now(loop, stream, -ETIMEDOUT);
}

void rota__streams_dismiss(rota_loop *loop, const struct stream_origin *origin)
{
    for_each_accepted(loop, origin, dismiss);
}

void rota__streams_time_out(rota_loop *loop, const struct stream_origin *origin)
{
    for_each_accepted(loop, origin, time_out);
}
