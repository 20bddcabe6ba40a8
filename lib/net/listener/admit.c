/* Accepting connections, and admitting them as streams as far as there is room. */
#include "backends/attempt.h"
#include "core/callback.h"
#include "core/pace.h"
#include "core/timer.h"
#include "net/listener/listener.h"
#include "os/descriptor.h"
#include "os/system.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <unistd.h>

#define RETRY_DELAY (50 * MILLISECOND)
/* Counting the free descriptors takes time in proportion to the limit on them. */
#define COUNT_INTERVAL (20 * MILLISECOND)
#define RECOUNT_DELAY (250 * MILLISECOND)

/* The first is as many as a backend accepts after one wait. */
enum { ADMITTED_PER_TURN = 256, MOST_WAITING = 65536 };

/* The clients that wait with all the listeners of the process, whose descriptors they share. */
static atomic_size_t all_waiting;

static bool can_admit(rota_loop *loop, const struct listener *listener)
{
    return (listener->stage == LISTENER_OPEN || listener->stage == LISTENER_DRAINING) &&
           listener->connections < listener->max_connections && listener_has_taker(loop, listener);
}

/* The connection stays queued, so trying again at once would spin. */
static void back_off(rota_loop *loop, struct listener *listener)
{
    listener->backing_off = true;
    rota__operation_stop(loop, &listener->accept, &listener->handle);
    rota__alarm_set(listener->retry, loop_now(loop) + RETRY_DELAY);
}

/* Whether no client could tell that it was accepted early: it would be admitted at once, with a
 * descriptor to spare for its own needs, and nobody else could have served it. */
static bool may_accept_ahead(const struct listener *listener)
{
    enum { MARGIN = 64 };
    return listener->is_tcp && listener->sharing == SOCKET_PRIVATE && !listener->hook &&
           listener->max_connections - listener->connections >= MARGIN &&
           listener->descriptor_limit - listener->latest_fd >= 2 * (int64_t)MARGIN;
}

static void keep_accepting(rota_loop *loop, struct listener *listener)
{
    struct operation *accept = &listener->accept;
    bool on_demand = listener->is_behind || (listener->hook && listener->hook->is_fickle);
    uint8_t type = on_demand ? OPERATION_POLL : OPERATION_ACCEPT;
    bool ahead = !on_demand && may_accept_ahead(listener);
    if (type != accept->type || ahead != !!(accept->flags & OPERATION_AHEAD)) {
        rota__operation_stop(loop, accept, &listener->handle);
        /* Its last completion will bring it back here. */
        if (operation_is_active(accept))
            return;
        accept->type = type;
        accept->flags =
            (uint8_t)((accept->flags & ~OPERATION_AHEAD) | (ahead ? OPERATION_AHEAD : 0));
    }
    if (!operation_is_wanted(accept) &&
        rota__operation_start(loop, accept, &listener->handle) != OPERATION_STARTED)
        back_off(loop, listener);
}

void rota__listener_update(rota_loop *loop, struct listener *listener)
{
    if (listener->stage == LISTENER_OPEN && can_admit(loop, listener) && !listener->backing_off)
        keep_accepting(loop, listener);
    else
        rota__operation_stop(loop, &listener->accept, &listener->handle);
    bool is_retiring = listener->stage == LISTENER_RETIRING || listener->stage == LISTENER_DRAINING;
    if (is_retiring || (!queue_is_empty(&listener->waiting) && can_admit(loop, listener)))
        rota__handle_defer(loop, &listener->handle);
}

void rota__listener_retry(rota_loop *loop, void *arg)
{
    struct listener *listener = arg;
    listener->backing_off = listener->awaits_handshakes = false;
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
    if (!listener->awaits_handshakes)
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

/* A distant client is remembered for some hundreds of others. */
static void note_round_trip(struct listener *listener, int fd)
{
    int64_t round_trip = rota__socket_round_trip(fd);
    listener->round_trip = LARGER(round_trip, listener->round_trip - listener->round_trip / 1024);
}

static void take_connection(rota_loop *loop, struct listener *listener, int fd)
{
    if (UNLIKELY(listener->reuse_port))
        note_round_trip(listener, fd);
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

/* What a new client's first request will probably cost the next turn. Were this left out, the work
 * of one turn's clients would lengthen the next slice, and so on. Handshakes are paced by
 * themselves. Admissions are about half of the steps that make up `typical`. */
static int64_t cost_to_come(const rota_loop *loop, const struct listener *listener)
{
    return listener->config->options.filter ? 0 : 2 * (loop->pace.typical + SEND_COST);
}

/* Notes in `is_behind` whether that has used up the listener's slice of this turn. */
static void take_in_slice(rota_loop *loop, struct listener *listener, int fd)
{
    struct pace *pace = &loop->pace;
    if (listener->slice_turn != loop->meter.turns + 1) {
        listener->slice_turn = loop->meter.turns + 1;
        listener->slice_began = loop_now(loop);
    }
    listener->slice_began -= cost_to_come(loop, listener);
    take_connection(loop, listener, fd);
    pace->sliced += pace_end_step_now(loop);
    listener->is_behind = pace->read_at - listener->slice_began >= pace->share;
}

static int add_waiting(rota_loop *loop, struct listener *listener, int fd)
{
    listener->latest_fd = fd;
    if (!queue_make_room(&listener->waiting, &loop->memory)) {
        close(fd);
        return -ENOMEM;
    }
    queue_push(&listener->waiting, NULL, (void *)(intptr_t)fd);
    all_waiting++;
    return 0;
}

static int next_waiting(struct listener *listener)
{
    all_waiting--;
    return (int)(intptr_t)queue_pop(&listener->waiting).arg;
}

void rota__listener_admit_waiting(rota_loop *loop, struct listener *listener)
{
    for (int left = ADMITTED_PER_TURN;
         left > 0 && !queue_is_empty(&listener->waiting) && can_admit(loop, listener); left--) {
        take_in_slice(loop, listener, next_waiting(listener));
        if (listener->is_behind)
            break;
    }
    bool has_backlog = listener->stage == LISTENER_DRAINING && listener->accept.fd >= 0 &&
                       !listener->backing_off && !operation_is_active(&listener->accept);
    if ((has_backlog || !queue_is_empty(&listener->waiting)) && can_admit(loop, listener))
        rota__handle_defer(loop, &listener->handle);
}

void rota__listener_drop_waiting(struct listener *listener)
{
    while (!queue_is_empty(&listener->waiting))
        close(next_waiting(listener));
}

/* Admits the connection, or keeps it until there is room. */
static int take_or_keep(rota_loop *loop, struct listener *listener, int fd)
{
    listener->latest_fd = fd;
    if (!queue_is_empty(&listener->waiting) || !can_admit(loop, listener) || listener->is_behind)
        return add_waiting(loop, listener, fd);
    take_in_slice(loop, listener, fd);
    return 0;
}

/* Clients that only wait get a quarter of the free descriptors, and leave the rest to those that
 * are being served. */
static void count_spare_descriptors(const rota_loop *loop, struct listener *listener)
{
    int64_t now = loop_now(loop);
    if (now < listener->next_count)
        return;
    listener->spare_descriptors =
        (rota__descriptors_free(4 * (size_t)MOST_WAITING) + all_waiting) / 4;
    listener->next_count = now + COUNT_INTERVAL;
}

/* How many clients it could start to serve in this turn. */
static size_t room_now(rota_loop *loop, const struct listener *listener)
{
    if (!can_admit(loop, listener))
        return 0;
    size_t room = SMALLER(listener->max_connections - listener->connections, ADMITTED_PER_TURN);
    size_t spare = listener->spare_descriptors;
    /* A hook may take fewer, and then the rest only wait. But other listeners' clients may wait for
     * long, so they must not use up its whole part. */
    size_t waiting = listener->hook ? all_waiting : 0;
    size_t taken = SMALLER(waiting, spare * 3 / 4);
    size_t most = LARGER(spare - taken, 1);
    return SMALLER(room, most);
}

bool rota__listener_take_backlog(rota_loop *loop, struct listener *listener)
{
    /* With no descriptor to spare, accepting fails even if nobody is waiting. */
    if (!rota__is_readable(listener->accept.fd))
        return true;
    size_t backlog = rota__backlog_size(listener->accept.fd);
    count_spare_descriptors(loop, listener);
    /* Taking more than can be served gains nothing, unless that empties the socket. */
    size_t spare =
        all_waiting + backlog <= listener->spare_descriptors ? listener->spare_descriptors : 0;
    size_t room = room_now(loop, listener);
    do {
        if (all_waiting >= spare && listener->waiting.tail - listener->waiting.head >= room) {
            /* Nothing reports that descriptors have come free. */
            if (!listener->backing_off)
                rota__alarm_set(listener->retry, loop_now(loop) + RECOUNT_DELAY);
            return false;
        }
        int fd = rota__attempt_accept(&listener->accept);
        int error = fd < 0 ? fd : add_waiting(loop, listener, fd);
        if (error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -ENOBUFS) {
            back_off(loop, listener);
            return false;
        }
        if (error && (error != -EAGAIN || rota__backlog_size(listener->accept.fd) == 0))
            break;
    } while (rota__is_readable(listener->accept.fd));
    return true;
}

/* For a listener that has polled as ready. Returns 0 or an error. */
static int accept_on_demand(rota_loop *loop, struct listener *listener)
{
    if (!queue_is_empty(&listener->waiting) ||
        (listener->is_behind && listener->slice_turn == loop->meter.turns + 1))
        return 0;
    listener->is_behind = false;
    for (unsigned left = rota__accepts_to_attempt(loop->backend, &listener->accept);
         left > 0 && !listener->is_behind; left--) {
        if (listener->stage != LISTENER_OPEN || listener->backing_off || !can_admit(loop, listener))
            break;
        loop->backend->system_calls++;
        int fd = rota__attempt_accept(&listener->accept);
        int error = fd < 0 ? fd : take_or_keep(loop, listener, fd);
        if (error)
            return error == -EAGAIN ? 0 : error;
    }
    return 0;
}

void rota__listener_accepted(rota_loop *loop, const struct completion *completion)
{
    struct listener *listener = CONTAINER_OF(completion->operation, struct listener, accept);
    int result = completion->result;
    /* The backend may be keeping to a limit that has since been raised. If not, the next accept
     * fails too, and is reported. */
    if (result == -EMFILE && listener->accept.flags & OPERATION_AHEAD) {
        listener->descriptor_limit = 0;
        result = -ECANCELED;
    }
    if (result >= 0 && listener->accept.type == OPERATION_POLL)
        result = accept_on_demand(loop, listener);
    else if (result >= 0)
        result = take_or_keep(loop, listener, result);
    if (result < 0 && result != -ECANCELED)
        rota__listener_report(loop, listener, result);
    rota__listener_update(loop, listener);
    operation_done(loop, completion, &listener->handle);
}
