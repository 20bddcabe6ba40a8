/* Making a listener, asking about it, and freeing it in the close phase. */
#include "net/listener/listener.h"

#include "base/options.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/timer.h"
#include "os/descriptor.h"
#include "os/sockaddr.h"
#include "os/system.h"

#include <netinet/tcp.h>
#include <unistd.h>

enum { PERMISSION_BITS = 0777 };

static void run_pending(rota_loop *loop, struct handle *handle)
{
    struct listener *listener = (struct listener *)handle;
    if (listener->stage == LISTENER_OPEN) {
        rota__listener_admit_waiting(loop, listener);
        rota__listener_update(loop, listener);
    } else if (listener->stage != LISTENER_CLOSED) {
        rota__listener_continue_retiring(loop, listener);
    }
}

static void finish_listener(rota_loop *loop, struct handle *handle)
{
    struct listener *listener = (struct listener *)handle;
    rota__listener_stop_serving(loop, listener);
    rota__socket_file_forget(&listener->file);
    rota__memory_free(&loop->memory, listener->waiting.calls);
    rota__stream_config_release(loop, listener->config);
    CALL_BACK(loop, "listener close", listener->on_close, loop, listener->status, listener->arg);
}

static void describe_listener(struct handle *handle, struct listing *listing)
{
    const struct listener *listener = (struct listener *)handle;
    const rota_stream_options *options = &listener->config->options;
    rota_address address = {0};
    rota__address_of_socket(listener->accept.fd, false, &address);
    rota_stream_fn *on_open = OR_DEFAULT(options->on_open, options->on_open_async);
    rota__listing_add(listing, "listener", on_open ? (any_fn *)on_open : (any_fn *)options->on_data,
                      "on %s, with %zu connections", rota_address_format(&address).text,
                      listener->connections);
}

struct kind rota__listener_kind = {
    .name = "listener",
    .handle_size = sizeof(struct listener),
    .pending = run_pending,
    .abort = rota__listener_abort,
    .finish = finish_listener,
    .describe = describe_listener,
};

int rota__listener_check(const rota_loop *loop, const rota_listener_options *options)
{
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    return options->backlog < 0 || options->file_mode > PERMISSION_BITS ? -EINVAL
                                                                        : loop_check(loop);
}

int rota__listener_new(rota_loop *loop, int fd, bool adopted, const rota_listener_options *options,
                       void *arg, struct listener **result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &rota__listener_kind, &handle);
    if (error)
        return error;
    struct listener *listener = (struct listener *)handle;
    struct stream_origin origin = {&rota__listener_origin, handle_id(handle)};
    error = rota__alarm_new(loop, rota__listener_retry, listener, &listener->retry);
    if (!error)
        error = rota__stream_config(loop, &options->stream, origin, &listener->config);
    if (error) {
        rota_timer_cancel(listener->retry);
        rota__handle_discard(loop, handle);
        return error;
    }
    rota__descriptor_claim(fd);
    listener->accept =
        (struct operation){rota__listener_accepted, .fd = fd, OPERATION_ACCEPT, ROTA_READABLE};
    listener->is_tcp = rota__socket_option(fd, IPPROTO_TCP, TCP_NODELAY) >= 0;
    if (adopted) {
        rota__descriptor_take_over(fd, true);
        listener->accept.flags |= OPERATION_SHARED;
        listener->sharing = SOCKET_SHARED;
        listener->has_old_backlog =
            listener->is_tcp && rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0;
    }
    listener->on_error = options->on_error;
    listener->on_handshake_error = options->on_handshake_error;
    listener->on_close = options->on_close;
    listener->arg = arg;
    listener->max_connections = OR_DEFAULT(options->max_connections, DEFAULT_MAX_CONNECTIONS);
    listener->descriptor_limit = sysconf(_SC_OPEN_MAX);
    listener->latest_fd = fd;
    listener->reuse_port = options->reuse_port;
    rota__listener_update(loop, listener);
    *result = listener;
    return 0;
}

int rota__listener_attach(rota_loop *loop, struct listener *listener, struct listener_hook *hook)
{
    if (listener->hook)
        return -EBUSY;
    listener->hook = hook;
    rota__listener_update(loop, listener);
    return 0;
}

void rota__listener_set_shared(struct listener *listener, bool shared)
{
    listener->sharing = shared ? SOCKET_SHARED : SOCKET_RECLAIMED;
    listener->accept.flags |= OPERATION_SHARED;
}

static int set_shared(rota_listener handle, bool shared)
{
    struct listener *listener = listener_find(handle);
    if (!listener)
        return stale_error(handle.loop);
    rota__listener_set_shared(listener, shared);
    rota__listener_update(handle.loop, listener);
    return shared ? listener->accept.fd : 0;
}

int rota_listener_share(rota_listener listener)
{
    return set_shared(listener, true);
}

int rota_listener_unshare(rota_listener listener)
{
    return set_shared(listener, false);
}

int rota_listener_fd(rota_listener handle)
{
    struct listener *listener = listener_find(handle);
    if (!listener)
        return stale_error(handle.loop);
    if (listener->sharing == SOCKET_PRIVATE)
        listener->sharing = SOCKET_LENT;
    listener->accept.flags |= OPERATION_SHARED;
    rota__listener_update(handle.loop, listener);
    return listener->accept.fd;
}

int rota_listener_address(rota_listener handle, rota_address *address)
{
    const struct listener *listener = listener_find(handle);
    return listener ? rota__address_of_socket(listener->accept.fd, false, address)
                    : stale_error(handle.loop);
}

int rota_listener_unref(rota_listener listener)
{
    return rota__handle_set_ref(listener.loop, &rota__listener_kind, listener.id, false);
}

int rota_listener_ref(rota_listener listener)
{
    return rota__handle_set_ref(listener.loop, &rota__listener_kind, listener.id, true);
}
