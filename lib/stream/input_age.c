/* How long a stream's input has waited. */
#include "os/system.h"
#include "stream/kept.h"

int rota_stream_input_age(rota_stream handle, rota_duration *age)
{
    rota_loop *loop = handle.loop;
    const struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(loop);
    if (!age)
        return -EINVAL;
    if (!stream->offering && !(stream->extras && stream->extras->has_been_read))
        return -ENOENT;
    int64_t arrived = stream->offering ? offered_since(loop, stream) : stream->extras->read_arrived;
    age->ns = loop_now(loop) - arrived;
    /* Only the kernel knows how long it had the input before the loop looked. */
    if (loop->clock == ROTA_CLOCK_REAL && stream_is_socket(stream)) {
        int64_t silence = rota__socket_silence(stream->receive.fd);
        age->ns = LARGER(age->ns, silence);
    }
    return 0;
}
