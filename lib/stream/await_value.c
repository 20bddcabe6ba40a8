#include "stream/await_value.h"

void rota__value_close_stream(rota_value *value)
{
    rota_stream_close(value->stream);
}

rota_value rota__stream_value(rota_loop *loop, struct stream *stream)
{
    if (!rota__stream_extras(loop, stream)) {
        rota__stream_close_now(loop, stream, -ENOMEM);
        return rota_result(-ENOMEM);
    }
    stream->extras->is_awaited = true;
    stream->extras->is_unannounced = false;
    return (rota_value){.stream = stream_handle(loop, stream), .destroy = rota__value_close_stream};
}
