/* How a listener ends: at once, or after serving the clients that have already connected. */
#include "core/callback.h"
#include "core/timer.h"
#include "net/listener/listener.h"
#include "os/descriptor.h"
#include "os/system.h"

/* Bounds on the wait for TCP handshakes that are under way. */
#define SHORTEST_GRACE (5 * MILLISECOND)
#define LONGEST_GRACE SECOND
enum { ROUND_TRIPS_OF_GRACE = 3 };
/* For an accepting loop that may still be busy with a client who has gone, or may have ended. */
#define PATIENCE (5 * SECOND)

static void stop_listening(rota_loop *loop, struct listener *listener, enum listener_stage stage)
{
    ASSERT(stage > listener->stage);
    if (listener->stage == LISTENER_OPEN) {
        if (!loop_is_forked(loop) && listener->sharing != SOCKET_SHARED)
            rota__socket_file_remove(&listener->file);
        /* Until it is closed it holds its own handle, which puts off the close phase. */
        handle_hold(&listener->handle);
        rota__handle_close(loop, &listener->handle);
    }
    listener->stage = stage;
    rota__operation_stop(loop, &listener->accept, &listener->handle);
}

void rota__listener_close(rota_loop *loop, struct listener *listener, int status)
{
    if (listener->stage == LISTENER_CLOSED)
        return;
    listener->status = status;
    stop_listening(loop, listener, LISTENER_CLOSED);
    rota_timer_cancel(listener->retry);
    rota_timer_cancel(listener->shutdown_deadline);
    rota__handle_release(loop, &listener->handle);
}

static void close_socket(struct listener *listener)
{
    if (listener->accept.fd < 0)
        return;
    /* There may be a copy after all. */
    if (listener->ignores_new && listener->sharing != SOCKET_PRIVATE)
        rota__heed_new_connections(listener->accept.fd);
    rota__descriptor_close(listener->accept.fd);
    listener->accept.fd = -1;
}

void rota__listener_stop_serving(rota_loop *loop, struct listener *listener)
{
    struct listener_hook *hook = listener->hook;
    rota__listener_drop_waiting(listener);
    close_socket(listener);
    listener->hook = NULL;
    if (hook) {
        hook->closed(loop, hook, listener->status);
        after_callback(loop);
    }
}

static bool ignore_new_connections(struct listener *listener)
{
    int fd = listener->accept.fd;
    if (!listener->ignores_new && listener->sharing != SOCKET_SHARED)
        listener->ignores_new =
            rota__ignore_new_connections(fd) == 0 ||
            (listener->sharing == SOCKET_PRIVATE && rota__refuse_new_connections(fd) == 0);
    return listener->ignores_new;
}

/* Linux resets a connection that is still being set up when its socket closes, even if another
 * shares the port. So new attempts are ignored, to be made again at that other socket, while those
 * that are under way get time to arrive. */
static void let_handshakes_finish(rota_loop *loop, struct listener *listener)
{
    if (!listener->reuse_port || loop->clock != ROTA_CLOCK_REAL ||
        !ignore_new_connections(listener))
        return;
    int64_t grace = LARGER(ROUND_TRIPS_OF_GRACE * listener->round_trip, SHORTEST_GRACE);
    listener->backing_off = listener->awaits_handshakes = true;
    rota__alarm_set(listener->retry, loop_now(loop) + SMALLER(grace, LONGEST_GRACE));
}

void rota__listener_retire(rota_loop *loop, struct listener *listener)
{
    stop_listening(loop, listener, LISTENER_RETIRING);
    if (listener->sharing == SOCKET_LENT && rota__socket_has_copy(listener->accept.fd))
        listener->sharing = SOCKET_SHARED;
    listener->backing_off = false;
    let_handshakes_finish(loop, listener);
    rota__handle_defer(loop, &listener->handle);
}

/* Whether a client that waits can hope to be served. */
static bool may_yet_serve(rota_loop *loop, struct listener *listener)
{
    const struct listener_hook *hook = listener->hook;
    if (listener->has_given_up || !hook)
        return !listener->has_given_up && listener_has_taker(loop, listener);
    if (hook->delayed || listener->connections > 0 || listener_has_taker(loop, listener)) {
        listener->patience_ends = 0;
        return true;
    }
    if (!listener->patience_ends)
        listener->patience_ends = loop_now(loop) + PATIENCE;
    if (!listener->backing_off)
        rota__alarm_set(listener->retry, listener->patience_ends);
    if (loop_now(loop) < listener->patience_ends)
        return true;
    listener->status = -ETIMEDOUT;
    return false;
}

/* Closes the socket once its backlog has been taken. Until then, nobody may join that. */
static void empty_socket(rota_loop *loop, struct listener *listener)
{
    if (listener->accept.fd < 0 || operation_is_active(&listener->accept))
        return;
    bool serves_backlog = listener->sharing != SOCKET_SHARED && may_yet_serve(loop, listener);
    if (serves_backlog && (!rota__listener_take_backlog(loop, listener) || listener->backing_off))
        ignore_new_connections(listener);
    else
        close_socket(listener);
}

void rota__listener_continue_retiring(rota_loop *loop, struct listener *listener)
{
    bool is_shutdown = listener->shutdown_deadline.loop != NULL;
    empty_socket(loop, listener);
    if (listener->stage == LISTENER_RETIRING) {
        listener->stage = LISTENER_DRAINING;
        rota__alarm_set(listener->shutdown_deadline, listener->shutdown_ends);
        if (is_shutdown)
            rota__streams_dismiss(loop, &listener->config->origin);
    }
    rota__listener_admit_waiting(loop, listener);
    if (!queue_is_empty(&listener->waiting) && !may_yet_serve(loop, listener))
        rota__listener_drop_waiting(listener);
    if (listener->accept.fd >= 0 || !queue_is_empty(&listener->waiting)) {
        if (listener->hook && listener->hook->delayed && !operation_is_active(&listener->accept))
            listener->hook->delayed(loop, listener->hook);
        return;
    }
    rota__listener_stop_serving(loop, listener);
    if (!is_shutdown || listener->connections == 0)
        rota__listener_close(loop, listener, listener->status);
}

/* Serves nobody more. A shutdown still waits for its streams, which are about to close. */
static void give_up(rota_loop *loop, struct listener *listener)
{
    listener->has_given_up = true;
    rota__listener_drop_waiting(listener);
    rota__handle_defer(loop, &listener->handle);
}

static void cut_shutdown_short(rota_loop *loop, void *arg)
{
    struct listener *listener = arg;
    if (listener->connections > 0 || !queue_is_empty(&listener->waiting) ||
        (listener->accept.fd >= 0 && listener->sharing != SOCKET_SHARED &&
         rota__is_readable(listener->accept.fd)))
        listener->status = -ETIMEDOUT;
    rota__streams_time_out(loop, &listener->config->origin);
    give_up(loop, listener);
}

void rota__listener_abort(rota_loop *loop, struct handle *handle)
{
    struct listener *listener = (struct listener *)handle;
    if (listener->shutdown_deadline.loop && listener->stage != LISTENER_CLOSED) {
        listener->status = -ECANCELED;
        give_up(loop, listener);
    } else {
        rota__listener_close(loop, listener, -ECANCELED);
    }
}

int rota_listener_close(rota_listener handle)
{
    struct listener *listener = listener_find(handle);
    if (!listener)
        return stale_error(handle.loop);
    rota__listener_close(handle.loop, listener, 0);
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
    rota__listener_retire(loop, listener);
    return 0;
}
