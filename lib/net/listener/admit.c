/* Accepting connections, and admitting them as streams as far as there is room. */
#include "backends/attempt.h"
#include "core/callback.h"
#include "core/timer.h"
#include "net/listener/listener.h"
#include "os/system.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define RETRY_DELAY (50 * MILLISECOND)

static bool can_admit(const struct listener *listener)
{
    return listener_has_taker(listener) && listener->connections < listener->max_connections &&
           (listener->stage == LISTENER_OPEN || listener->stage == LISTENER_DRAINING);
}

/* The connection stays queued, so trying again at once would spin. */
static void back_off(rota_loop *loop, struct listener *listener)
{
    listener->backing_off = true;
    rota__operation_stop(loop, &listener->accept, &listener->handle);
    rota__alarm_set(listener->retry, loop_now(loop) + RETRY_DELAY);
}

/* Whether no client could tell that it was accepted early: each would be admitted at once, with a
 * descriptor to spare for its own needs, and nobody else could have served it. */
static bool may_accept_ahead(const struct listener *listener)
{
    return listener->sharing == SOCKET_PRIVATE && !listener->hook &&
           listener->max_connections - listener->connections >= MOST_ACCEPTS_AHEAD &&
           listener->descriptor_limit - listener->latest_fd >= 2 * (int64_t)MOST_ACCEPTS_AHEAD;
}

static void keep_accepting(rota_loop *loop, struct listener *listener)
{
    struct operation *accept = &listener->accept;
    if (may_accept_ahead(listener) != !!(accept->flags & OPERATION_AHEAD)) {
        rota__operation_stop(loop, accept, &listener->handle);
        accept->flags ^= OPERATION_AHEAD;
    }
    if (!operation_is_wanted(accept) &&
        rota__operation_start(loop, accept, &listener->handle) != OPERATION_STARTED)
        back_off(loop, listener);
}

void rota__listener_update(rota_loop *loop, struct listener *listener)
{
    if (listener->stage == LISTENER_OPEN && can_admit(listener) && !listener->backing_off)
        keep_accepting(loop, listener);
    else
        rota__operation_stop(loop, &listener->accept, &listener->handle);
    bool is_retiring = listener->stage == LISTENER_RETIRING || listener->stage == LISTENER_DRAINING;
    if (is_retiring || (!queue_is_empty(&listener->waiting) && can_admit(listener)))
        rota__handle_defer(loop, &listener->handle);
}

void rota__listener_retry(rota_loop *loop, void *arg)
{
    struct listener *listener = arg;
    listener->backing_off = false;
    rota__listener_update(loop, listener);
}

static void report_handshake(rota_loop *loop, uint64_t id, const struct failed_open *failure)
{
    const struct listener *listener = listener_find_any((rota_listener){loop, id});
    if (listener && listener->stage != LISTENER_CLOSED)
        CALL_BACK(loop, "handshake error", listener->on_handshake_error, loop, &failure->peer,
                  failure->error, failure->reason, listener->arg);
}

static void stream_gone(rota_loop *loop, uint64_t id)
{
    struct listener *listener = listener_find_any((rota_listener){loop, id});
    if (!listener)
        return;
    listener->connections--;
    if (listener->stage == LISTENER_OPEN)
        listener->backing_off = false; /* a descriptor has come free */
    rota__listener_update(loop, listener);
}

const struct origin_calls rota__listener_origin = {report_handshake, stream_gone};

void rota__listener_report(rota_loop *loop, struct listener *listener, int error)
{
    if (listener->stage != LISTENER_OPEN)
        return;
    back_off(loop, listener);
    CALL_BACK(loop, "listener error", listener->on_error, listener_handle(loop, listener), error,
              listener->arg);
}

int rota__listener_admit(rota_loop *loop, struct listener *listener, int fd, struct stream **stream)
{
    int error = rota__stream_accept(loop, listener->config, fd, listener->arg, stream);
    if (error)
        return error;
    listener->connections++;
    if (listener->shutdown_deadline.loop)
        rota__stream_dismiss(loop, *stream);
    return 0;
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

static int add_waiting(rota_loop *loop, struct listener *listener, int fd)
{
    if (!queue_make_room(&listener->waiting, &loop->memory)) {
        close(fd);
        return -ENOMEM;
    }
    queue_push(&listener->waiting, NULL, (void *)(intptr_t)fd);
    return 0;
}

static int next_waiting(struct listener *listener)
{
    return (int)(intptr_t)queue_pop(&listener->waiting).arg;
}

void rota__listener_admit_waiting(rota_loop *loop, struct listener *listener)
{
    while (!queue_is_empty(&listener->waiting) && can_admit(listener))
        take_connection(loop, listener, next_waiting(listener));
}

void rota__listener_drop_waiting(struct listener *listener)
{
    while (!queue_is_empty(&listener->waiting))
        close(next_waiting(listener));
}

int rota__listener_take_backlog(rota_loop *loop, struct listener *listener)
{
    int error = 0;
    /* With no descriptor to spare, accepting fails even if nobody is waiting. */
    while ((!error || error == -EAGAIN) && rota__is_readable(listener->accept.fd)) {
        int fd = rota__attempt_accept(&listener->accept);
        error = fd < 0 ? fd : add_waiting(loop, listener, fd);
    }
    bool may_pass = error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -ENOBUFS;
    if (may_pass)
        back_off(loop, listener);
    return may_pass ? error : 0;
}

void rota__listener_accepted(rota_loop *loop, const struct completion *completion)
{
    struct listener *listener = CONTAINER_OF(completion->operation, struct listener, accept);
    int result = completion->result;
    if (result >= 0)
        listener->latest_fd = result;
    /* The backend may be keeping to a limit that has since been raised. If not, the next accept
     * fails too, and is reported. */
    if (result == -EMFILE && listener->accept.flags & OPERATION_AHEAD) {
        listener->descriptor_limit = 0;
        result = -ECANCELED;
    }
    if (result >= 0 && can_admit(listener) && queue_is_empty(&listener->waiting))
        take_connection(loop, listener, result);
    else if (result >= 0)
        result = add_waiting(loop, listener, result);
    if (result < 0 && result != -ECANCELED)
        rota__listener_report(loop, listener, result);
    rota__listener_update(loop, listener);
    operation_done(loop, completion, &listener->handle);
}
