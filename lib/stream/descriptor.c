/* A stream's descriptor: adopting one, and asking about or adjusting it. */
#include "os/sockaddr.h"
#include "os/system.h"
#include "stream/stream.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

/* The largest that Linux takes. */
enum { LONGEST_KEEPALIVE_S = 32767 };

/* Works out the state that suits `fd`. Returns whether it is a socket, or an error. */
static int examine(int fd, uint32_t *state)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (S_ISDIR(status.st_mode))
        return -EISDIR;
    if (S_ISSOCK(status.st_mode)) {
        int type = rota__socket_option(fd, SOL_SOCKET, SO_TYPE);
        if (type != SOCK_STREAM)
            return -EPROTOTYPE;
        return rota__socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN) > 0 ? -ENOTCONN : 1;
    }
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    if (mode == O_RDONLY)
        *state |= STREAM_SHUTTING | STREAM_OUTPUT_DONE;
    if (mode == O_WRONLY)
        *state |= STREAM_SOCKET_ENDED | STREAM_INPUT_ENDED | STREAM_END_TOLD | STREAM_INPUT_DONE;
    return 0;
}

int rota_stream_adopt(rota_loop *loop, int fd, const rota_stream_options *options, void *arg,
                      rota_stream *result)
{
    uint32_t state = 0;
    int is_socket = examine(fd, &state);
    if (is_socket < 0)
        return is_socket;
    if (!is_socket && options && options->receive_fds)
        return -ENOTSOCK;
    struct stream_config *config;
    int error = rota__stream_config(loop, options, (struct stream_origin){0}, &config);
    if (error)
        return error;
    struct stream *stream;
    error = rota__stream_new(loop, config, state, NULL, arg, &stream);
    rota__stream_config_release(loop, config);
    if (error)
        return error;
    int was_blocking = rota__descriptor_prepare(fd);
    if (was_blocking < 0) {
        rota__stream_discard(loop, stream);
        return was_blocking;
    }

    stream->state |= was_blocking ? STREAM_WAS_BLOCKING : 0;
    if (is_socket)
        rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1); /* where it is TCP */
    else
        stream->receive.flags |= OPERATION_ANY_DESCRIPTOR;
    rota__stream_open(loop, stream, fd);
    rota__handle_defer(loop, &stream->handle);
    if (result)
        *result = stream_handle(loop, stream);
    return 0;
}

int rota_stream_fd(rota_stream handle)
{
    const struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    return stream->receive.fd < 0 ? -ENOTCONN : stream->receive.fd;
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
