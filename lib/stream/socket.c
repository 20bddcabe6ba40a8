/* Asking about a stream's socket, and adjusting it. */
#include "os/sockaddr.h"
#include "os/system.h"
#include "stream/state.h"

#include <netinet/tcp.h>

/* The largest that Linux takes. */
enum { LONGEST_KEEPALIVE_S = 32767 };

int rota_stream_fd(rota_stream handle)
{
    const struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    return stream->receive.fd < 0 ? -ENOTCONN : stream_public_fd(stream);
}

int rota_stream_local_address(rota_stream stream, rota_address *address)
{
    int fd = rota_stream_fd(stream);
    return fd < 0 ? fd : rota__address_of_socket(fd, false, address);
}

int rota_stream_peer_address(rota_stream stream, rota_address *address)
{
    int fd = rota_stream_fd(stream);
    return fd < 0 ? fd : rota__address_of_socket(fd, true, address);
}

int rota_stream_set_nodelay(rota_stream stream, bool on)
{
    int fd = rota_stream_fd(stream);
    return fd < 0 ? fd : rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, on);
}

int rota_stream_set_keepalive(rota_stream stream, rota_duration idle)
{
    int fd = rota_stream_fd(stream);
    if (fd < 0 || idle.ns <= 0)
        return fd < 0 ? fd : -EINVAL;
    bool on = idle.ns != NEVER;
    int64_t seconds = (idle.ns - 1) / SECOND + 1;
    int error = on ? rota__set_keepalive_idle(fd, (int)SMALLER(seconds, LONGEST_KEEPALIVE_S)) : 0;
    return error ? error : rota__set_socket_option(fd, SOL_SOCKET, SO_KEEPALIVE, on);
}
