/* A listener's life: accepting connections, until it is closed or shut down. */
#include "net/listener/listener.h"

#include "base/options.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/timer.h"
#include "net/address.h"
#include "os/descriptor.h"
#include "os/system.h"

#include <netinet/tcp.h>
#include <unistd.h>

#define RETRY_DELAY (50 * MILLISECOND)

static bool can_admit(const struct listener *listener)
{
    const rota_stream_options *options = &listener->config->options;
    bool served = options->on_open || options->on_open_async || options->on_data ||
                  options->on_end || options->on_close;
    bool wanted = listener->hook ? !listener->held : served;
    return wanted && !handle_is_closed(&listener->handle) &&
           listener->connections < listener->max_connections;
}

/* The connection stays queued, so trying again at once would spin. */
static void back_off(rota_loop *loop, struct listener *listener)
{
    listener->backing_off = true;
    rota__operation_stop(loop, &listener->accept, &listener->handle);
    rota__alarm_set(listener->retry, loop_now(loop) + RETRY_DELAY);
}

static void update(rota_loop *loop, struct listener *listener)
{
    if (!can_admit(listener) || listener->backing_off)
        rota__operation_stop(loop, &listener->accept, &listener->handle);
    else if (!operation_is_wanted(&listener->accept) &&
             rota__operation_start(loop, &listener->accept, &listener->handle) != OPERATION_STARTED)
        back_off(loop, listener);
    if (can_admit(listener) && !queue_is_empty(&listener->waiting))
        rota__handle_defer(loop, &listener->handle);
}

static void retry(rota_loop *loop, void *arg)
{
    struct listener *listener = arg;
    listener->backing_off = false;
    update(loop, listener);
}

static void stream_gone(rota_loop *loop, uint64_t id)
{
    struct handle *handle = handle_find_any(loop, &rota__listener_kind, id);
    if (!handle)
        return;
    struct listener *listener = (struct listener *)handle;
    listener->connections--;
    if (listener->shutdown)
        rota__handle_defer(loop, handle);
    else if (!handle_is_closed(handle))
        retry(loop, listener); /* a descriptor has come free */
}

void rota__listener_report(rota_loop *loop, struct listener *listener, int error)
{
    if (handle_is_closed(&listener->handle))
        return;
    back_off(loop, listener);
    CALL_BACK(loop, "listener error", listener->on_error, listener_handle(loop, listener), error,
              listener->arg);
}

int rota__listener_admit(rota_loop *loop, struct listener *listener, int fd, struct stream **stream)
{
    int error = rota__stream_accept(loop, listener->config, fd, listener->arg, stream);
    listener->connections += !error;
    return error;
}

/* Only connections made after the listener got TCP_NODELAY inherit it. */
static void catch_up_nodelay(struct listener *listener, int fd)
{
    listener->has_old_backlog = rota__socket_option(fd, IPPROTO_TCP, TCP_NODELAY) == 0;
    if (listener->has_old_backlog)
        rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

static void take_connection(rota_loop *loop, struct listener *listener, int fd)
{
    if (UNLIKELY(listener->has_old_backlog))
        catch_up_nodelay(listener, fd);
    if (listener->hook) {
        listener->hook->accepted(loop, listener->hook, fd);
        after_callback(loop);
        return;
    }
    struct stream *stream;
    int error = rota__listener_admit(loop, listener, fd, &stream);
    if (error)
        rota__listener_report(loop, listener, error);
    else
        rota__stream_run_due(loop, stream);
}

static int next_waiting(struct listener *listener)
{
    return (int)(intptr_t)queue_pop(&listener->waiting).arg;
}

static void admit_waiting(rota_loop *loop, struct listener *listener)
{
    while (can_admit(listener) && !queue_is_empty(&listener->waiting))
        take_connection(loop, listener, next_waiting(listener));
    update(loop, listener);
}

static void on_accepted(rota_loop *loop, const struct completion *completion)
{
    struct listener *listener = CONTAINER_OF(completion->operation, struct listener, accept);
    int fd = completion->result;
    if (fd < 0) {
        if (fd != -ECANCELED)
            rota__listener_report(loop, listener, fd);
    } else if (can_admit(listener) && queue_is_empty(&listener->waiting)) {
        take_connection(loop, listener, fd);
    } else if (queue_make_room(&listener->waiting, &loop->memory)) {
        queue_push(&listener->waiting, NULL, (void *)(intptr_t)fd);
    } else {
        close(fd);
        rota__listener_report(loop, listener, -ENOMEM);
    }
    update(loop, listener);
    if (listener->shutdown)
        rota__handle_defer(loop, &listener->handle);
    operation_done(loop, completion, &listener->handle);
}

static void close_listener(rota_loop *loop, struct listener *listener, int status)
{
    if (handle_is_closed(&listener->handle))
        return;
    listener->status = status;
    if (!loop_is_forked(loop))
        rota__socket_file_remove(listener->accept.fd, listener->file);
    rota_timer_cancel(listener->retry);
    rota__operation_stop(loop, &listener->accept, &listener->handle);
    rota__handle_close(loop, &listener->handle);
}

static void close_socket(rota_loop *loop, struct listener *listener)
{
    if (listener->accept.fd < 0)
        return;
    while (!queue_is_empty(&listener->waiting))
        close(next_waiting(listener));
    rota__descriptor_close(listener->accept.fd);
    listener->accept.fd = -1;
    if (listener->hook) {
        listener->hook->closed(loop, listener->hook, listener->status);
        after_callback(loop);
    }
}

static void continue_shutdown(rota_loop *loop, struct listener *listener)
{
    if (!operation_is_active(&listener->accept))
        close_socket(loop, listener);
    if (listener->shutdown == SHUTDOWN_ASKED) {
        listener->shutdown = SHUTDOWN_WAITING;
        /* Only now, so that however short the timeout, the streams are told first. */
        rota__alarm_set(listener->shutdown_deadline, listener->shutdown_ends);
        rota__streams_dismiss(loop, &listener->config->origin);
    }
    if (listener->connections == 0) {
        listener->shutdown = SHUTDOWN_NONE;
        rota_timer_cancel(listener->shutdown_deadline);
        rota__handle_release(loop, &listener->handle);
    }
}

static void cut_shutdown_short(rota_loop *loop, void *arg)
{
    struct listener *listener = arg;
    if (listener->connections > 0)
        listener->status = -ETIMEDOUT;
    rota__streams_time_out(loop, &listener->config->origin);
}

static void run_pending(rota_loop *loop, struct handle *handle)
{
    struct listener *listener = (struct listener *)handle;
    if (listener->shutdown)
        continue_shutdown(loop, listener);
    else
        admit_waiting(loop, listener);
}

static void abort_listener(rota_loop *loop, struct handle *handle)
{
    struct listener *listener = (struct listener *)handle;
    if (listener->shutdown)
        listener->status = -ECANCELED;
    close_listener(loop, listener, -ECANCELED);
}

static void finish_listener(rota_loop *loop, struct handle *handle)
{
    struct listener *listener = (struct listener *)handle;
    close_socket(loop, listener);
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
    .abort = abort_listener,
    .finish = finish_listener,
    .describe = describe_listener,
};

int rota__listener_new(rota_loop *loop, int fd, bool shared, const rota_listener_options *options,
                       void *arg, struct listener **result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &rota__listener_kind, &handle);
    if (error)
        return error;
    struct listener *listener = (struct listener *)handle;
    struct stream_origin origin = {stream_gone, handle_id(handle)};
    error = rota__alarm_new(loop, retry, listener, &listener->retry);
    if (!error)
        error = rota__stream_config(loop, &options->stream, origin, &listener->config);
    if (error) {
        rota_timer_cancel(listener->retry);
        rota__handle_discard(loop, handle);
        return error;
    }
    rota__descriptor_claim(fd);
    listener->accept =
        (struct operation){on_accepted, .fd = fd, OPERATION_ACCEPT, shared ? OPERATION_SHARED : 0};
    listener->on_error = options->on_error;
    listener->on_close = options->on_close;
    listener->arg = arg;
    listener->max_connections = OR_DEFAULT(options->max_connections, DEFAULT_MAX_CONNECTIONS);
    update(loop, listener);
    *result = listener;
    return 0;
}

int rota__listener_attach(rota_loop *loop, struct listener *listener, struct listener_hook *hook)
{
    if (listener->hook)
        return -EBUSY;
    listener->hook = hook;
    update(loop, listener);
    return 0;
}

void rota__listener_hold(rota_loop *loop, struct listener *listener, bool hold)
{
    listener->held = hold;
    /* Accepting stops when the next connection arrives, so a brief hold costs no system call. */
    if (!hold)
        update(loop, listener);
}

int rota_listener_close(rota_listener handle)
{
    struct listener *listener = listener_find(handle);
    if (!listener)
        return stale_error(handle.loop);
    close_listener(handle.loop, listener, 0);
    return 0;
}

int rota_listener_shutdown(rota_listener handle, rota_duration timeout)
{
    rota_loop *loop = handle.loop;
    struct listener *listener = listener_find(handle);
    if (!listener)
        return stale_error(loop);
    if (timeout.ns < 0)
        return -EINVAL;
    int error = rota__alarm_new(loop, cut_shutdown_short, listener, &listener->shutdown_deadline);
    if (error)
        return error;
    listener->shutdown_ends = time_after(loop_now(loop), timeout.ns);
    listener->shutdown = SHUTDOWN_ASKED;
    handle_hold(&listener->handle);
    close_listener(loop, listener, 0);
    rota__handle_defer(loop, &listener->handle);
    return 0;
}

int rota_listener_fd(rota_listener handle)
{
    const struct listener *listener = listener_find(handle);
    return listener ? listener->accept.fd : stale_error(handle.loop);
}

int rota_listener_address(rota_listener listener, rota_address *address)
{
    int fd = rota_listener_fd(listener);
    return fd < 0 ? fd : rota__address_of_socket(fd, false, address);
}

int rota_listener_unref(rota_listener listener)
{
    return rota__handle_set_ref(listener.loop, &rota__listener_kind, listener.id, false);
}

int rota_listener_ref(rota_listener listener)
{
    return rota__handle_set_ref(listener.loop, &rota__listener_kind, listener.id, true);
}
