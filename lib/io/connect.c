/* Connecting a stream. */
#include "backends/system.h"
#include "io/address.h"
#include "io/stream/stream.h"

#include <netinet/tcp.h>
#include <unistd.h>

/* A socket that is connecting on a stream's behalf. */
struct attempt {
    struct handle handle;
    struct operation writable; /* whose fd is the attempt's, until it is handed over */
    struct stream_hook hook;
    struct stream *stream;
    bool handed_over;
};

static void end_attempt(rota_loop *loop, struct attempt *attempt)
{
    rota__operation_stop(loop, &attempt->writable, &attempt->handle);
    rota__handle_close(loop, &attempt->handle);
}

static void abort_attempt(rota_loop *loop, struct handle *handle)
{
    end_attempt(loop, (struct attempt *)handle);
}

static void finish_attempt(rota_loop *loop, struct handle *handle)
{
    struct attempt *attempt = (struct attempt *)handle;
    if (attempt->stream)
        rota__stream_detach(loop, attempt->stream, &attempt->hook);
    if (!attempt->handed_over)
        close(attempt->writable.fd);
}

static struct kind attempt_kind = {
    .handle_size = sizeof(struct attempt),
    .abort = abort_attempt,
    .finish = finish_attempt,
};

static void stream_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    (void)status;
    struct attempt *attempt = CONTAINER_OF(hook, struct attempt, hook);
    attempt->stream = NULL;
    end_attempt(loop, attempt);
}

static const struct stream_hook_calls attempt_calls = {.closed = stream_closed};

static int outcome(const struct completion *completion)
{
    if (completion->result < 0 || completion->socket_error)
        return completion->result < 0 ? completion->result : -completion->socket_error;
    if (!(completion->result & ROTA_HANGUP))
        return 0;
    int error = rota__socket_option(completion->operation->fd, SOL_SOCKET, SO_ERROR);
    return error > 0 ? -error : error;
}

static void on_writable(rota_loop *loop, const struct completion *completion)
{
    struct attempt *attempt = CONTAINER_OF(completion->operation, struct attempt, writable);
    struct stream *stream = attempt->stream;
    if (!handle_is_closed(&attempt->handle) && !(stream->state & STREAM_DEAD)) {
        int error = outcome(completion);
        end_attempt(loop, attempt);
        attempt->handed_over = !error;
        if (error) {
            rota__stream_fail(loop, stream, error);
        } else {
            rota__stream_open(loop, stream, attempt->writable.fd);
            rota__stream_tell(loop, stream);
        }
    }
    operation_done(loop, completion, &attempt->handle);
}

/* An error here is of this process's making. The peer's or the network's goes to the stream. */
static int start_attempt(rota_loop *loop, struct stream *stream, rota_address *address)
{
    int fd = rota__address_socket(address, SOCK_STREAM, false);
    if (fd < 0)
        return fd;
    struct handle *handle = NULL;
    int error = rota__handle_new(loop, &attempt_kind, &handle);
    if (error) {
        close(fd);
        return error;
    }
    struct attempt *attempt = (struct attempt *)handle;
    rota__handle_set_ref(loop, &attempt_kind, handle_id(handle), false);
    attempt->writable = (struct operation){on_writable, .fd = fd, OPERATION_POLL, ROTA_WRITABLE};
    attempt->hook.calls = &attempt_calls;
    if ((error = rota__stream_attach(loop, stream, &attempt->hook)) != 0) {
        close(fd);
        rota__handle_discard(loop, handle);
        return error;
    }
    attempt->stream = stream;
    stream->receive.fd = fd;

    if (address->storage.ss_family != AF_UNIX)
        rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    error = checked(connect(fd, address_raw(address), address->length));
    if (!error || error == -EINPROGRESS || error == -EINTR)
        error = rota__operation_start(loop, &attempt->writable, handle);
    if (error != OPERATION_STARTED)
        rota__stream_fail(loop, stream, error);
    return 0;
}

int rota_connect(rota_loop *loop, const char *text, const rota_stream_options *options, void *arg,
                 rota_stream *result)
{
    rota_address address;
    struct host_and_port parts;
    struct stream_config *config;
    int error = rota__address_parse(text, &address, &parts);
    if (!error)
        error = rota__stream_config(loop, options, (struct stream_origin){0}, &config);
    if (error)
        return error;
    struct stream *stream;
    error = rota__stream_new(loop, config, 0, parts.host[0] ? parts.host : NULL, arg, &stream);
    rota__stream_config_release(loop, config);
    if (error)
        return error;
    if ((error = start_attempt(loop, stream, &address)) != 0) {
        rota__stream_discard(loop, stream);
        return error;
    }
    rota__stream_await_open(loop, stream, stream->config->options.connect_timeout.ns);
    if (result)
        *result = stream_handle(loop, stream);
    return 0;
}
