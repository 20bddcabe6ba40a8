/* A UDP socket's life once it is open: polling, closing, and what the program may ask of it. */
#include "base/options.h"
#include "base/text.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/timer.h"
#include "net/udp/udp.h"
#include "os/descriptor.h"

#include <arpa/inet.h>
#include <unistd.h>

/* A poll gives ROTA_HANGUP for an error too, and goes on doing so until the error is taken. */
static COLD void note_hangup(rota_loop *loop, struct udp *udp)
{
    if (!rota__udp_take_errors(loop, udp) && udp->poll.flags & OPERATION_ERRORS_ONLY &&
        rota__datagram_input_is_shut(udp->socket.fd)) {
        udp->hung_up = true;
        rota__udp_update_poll(loop, udp);
    }
}

void rota__udp_polled(rota_loop *loop, const struct completion *completion)
{
    struct udp *udp = CONTAINER_OF(completion->operation, struct udp, poll);
    int result = completion->result;
    handle_hold(&udp->handle);
    if (result < 0 && result != -ECANCELED) {
        rota__udp_end(loop, udp, result);
    } else if (result > 0 && operation_is_wanted(&udp->poll)) {
        if (completion->socket_error)
            rota__udp_report(loop, udp, -completion->socket_error);
        if (result & ROTA_HANGUP)
            note_hangup(loop, udp);
        if (result & ROTA_WRITABLE && udp->blocked)
            rota__udp_transmit(loop, udp);
        if (result & ROTA_READABLE && !udp->input_ended)
            rota__udp_receive(loop, part_state(loop, &rota__udp_kind), udp, result & ROTA_HANGUP);
    }
    rota__handle_release(loop, &udp->handle);
    operation_done(loop, completion, &udp->handle);
}

static void run_callbacks(rota_loop *loop, struct handle *handle)
{
    struct udp *udp = (struct udp *)handle;
    if (udp->error && !handle_is_closed(handle)) {
        int error = udp->error;
        udp->error = 0;
        CALL_BACK(loop, "udp error", udp->options.on_error, udp_handle(loop, udp), error, udp->arg);
    }
    if (udp->owes_drain && !udp->output.first && !handle_is_closed(handle)) {
        udp->owes_drain = false;
        CALL_BACK(loop, "udp drain", udp->options.on_drain, udp_handle(loop, udp), udp->arg);
    }
    rota__udp_deliver_kept(loop, part_state(loop, &rota__udp_kind), udp);
}

static int set_paused(rota_udp handle, bool paused)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    udp->paused = paused;
    rota__udp_update_poll(handle.loop, udp);
    if (!paused && udp->kept.first)
        rota__handle_defer(handle.loop, &udp->handle);
    return 0;
}

int rota_udp_pause(rota_udp udp)
{
    return set_paused(udp, true);
}

int rota_udp_resume(rota_udp udp)
{
    return set_paused(udp, false);
}

/* The time for which the loop was stalled is given back. That is done once, so that the deadline
 * still passes on a loop that is always overloaded. */
static void linger_expired(rota_loop *loop, void *arg)
{
    struct udp *udp = arg;
    int64_t stalled = meter_stalled_now(&loop->meter) - udp->linger.stalled;
    if (loop->clock == ROTA_CLOCK_REAL && stalled > 0 && !udp->linger.extended) {
        int64_t start = SMALLER(udp->linger.start + stalled, loop_now(loop));
        udp->linger.extended = true;
        rota__alarm_set(udp->linger.alarm, time_after(start, udp->options.linger_timeout.ns));
        return;
    }
    rota__udp_transmit(loop, udp);
    if (udp->output.first)
        rota__udp_end(loop, udp, -ETIMEDOUT);
}

int rota_udp_close(rota_udp handle)
{
    rota_loop *loop = handle.loop;
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(loop);
    rota__udp_transmit(loop, udp);
    int error =
        udp->output.first ? rota__alarm_new(loop, linger_expired, udp, &udp->linger.alarm) : 0;
    if (error || !udp->output.first) {
        rota__udp_end(loop, udp, error);
        return 0;
    }
    /* The poll or the look-up holds it until the queue has gone. */
    udp->linger.start = loop_now(loop);
    udp->linger.stalled = meter_stalled_now(&loop->meter);
    rota__alarm_set(udp->linger.alarm,
                    time_after(udp->linger.start, udp->options.linger_timeout.ns));
    rota__handle_close(loop, &udp->handle);
    rota__udp_update_poll(loop, udp);
    return 0;
}

static void abort_udp(rota_loop *loop, struct handle *handle)
{
    struct udp *udp = (struct udp *)handle;
    if (!handle_is_closed(handle) || udp->output.first)
        rota__udp_end(loop, udp, -ECANCELED);
}

static void finish_udp(rota_loop *loop, struct handle *handle)
{
    struct udp *udp = (struct udp *)handle;
    ASSERT(!udp->output.first);
    rota_timer_cancel(udp->linger.alarm);
    rota__udp_free_runs(loop, &udp->kept);
    rota__descriptor_close(udp->socket.fd);
    CALL_BACK(loop, "udp close", udp->options.on_close, udp_handle(loop, udp),
              OR_DEFAULT(udp->status, udp->error), udp->unsent, udp->arg);
}

/* What a loop's sockets share. */

static int open_state(rota_loop *loop, void *state)
{
    struct udp_state *self = state;
    self->area = memory_alloc(&loop->memory, RECEIVE_AREA_SIZE);
    return self->area ? 0 : -ENOMEM;
}

static void close_state(rota_loop *loop, void *state)
{
    rota__memory_free(&loop->memory, ((struct udp_state *)state)->area);
}

static void trim_state(rota_loop *loop, void *state)
{
    struct udp_state *self = state;
    if (self->area_busy)
        loop->memory.surplus = true;
    else
        rota__memory_discard(&loop->memory, self->area, RECEIVE_AREA_SIZE);
    self->area_busy = false;
}

static void describe_udp(struct handle *handle, struct listing *listing)
{
    const struct udp *udp = (struct udp *)handle;
    rota_address local;
    rota__udp_address(&udp->local, &local);
    rota__listing_add(listing, "udp", (any_fn *)udp->options.on_datagram, "on %s",
                      rota_address_format(&local).text);
}

struct kind rota__udp_kind = {
    .name = "udp",
    .handle_size = sizeof(struct udp),
    .state_size = sizeof(struct udp_state),
    .open = open_state,
    .cancel = rota__udp_flush_all,
    .close = close_state,
    .trim = trim_state,
    .flush = rota__udp_flush_all,
    .pending = run_callbacks,
    .abort = abort_udp,
    .finish = finish_udp,
    .describe = describe_udp,
};

/* Addresses, groups and references. */

int rota_udp_address(rota_udp handle, rota_address *address)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    if (!address)
        return -EINVAL;
    rota__udp_address(&udp->local, address);
    return 0;
}

/* False unless it is an IP address alone. */
static bool read_ip(const char *given, struct endpoint *endpoint)
{
    char text[INET6_ADDRSTRLEN];
    if (!given || !copy_trimmed(text, sizeof text, given, strlen(given)))
        return false;
    struct in6_addr ip;
    if (inet_pton(AF_INET, text, &ip) == 1)
        endpoint_set_ipv4(endpoint, &ip);
    else if (inet_pton(AF_INET6, text, &ip) == 1)
        endpoint_set_ipv6(endpoint, ip, 0);
    else
        return false;
    return true;
}

static int read_group(const struct udp *udp, const char *text, struct endpoint *group)
{
    if (!read_ip(text, group) || !endpoint_is_multicast(group))
        return -EINVAL;
    return udp_can_reach(udp, group) ? 0 : -EAFNOSUPPORT;
}

static int read_source(const struct endpoint *group, const char *text, struct endpoint *source)
{
    if (!read_ip(text, source) || endpoint_is_multicast(source) || endpoint_is_wildcard(source) ||
        (source->family == AF_INET && endpoint_ipv4(source).s_addr == INADDR_BROADCAST))
        return -EINVAL;
    return source->family == group->family ? 0 : -EAFNOSUPPORT;
}

static int set_membership(rota_udp handle, const char *text, const char *interface, bool member)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    struct endpoint group;
    int error = read_group(udp, text, &group);
    return error ? error : rota__datagram_set_membership(udp->socket.fd, &group, interface, member);
}

static int set_source_membership(rota_udp handle, const char *group_text, const char *source_text,
                                 const char *interface, bool member)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    struct endpoint group, source;
    int error = read_group(udp, group_text, &group);
    if (error || (error = read_source(&group, source_text, &source)) != 0)
        return error;
    return rota__datagram_set_source_membership(udp->socket.fd, &group, &source, interface, member);
}

int rota_udp_join(rota_udp udp, const char *group, const char *interface)
{
    return set_membership(udp, group, interface, true);
}

int rota_udp_leave(rota_udp udp, const char *group, const char *interface)
{
    return set_membership(udp, group, interface, false);
}

int rota_udp_join_source(rota_udp udp, const char *group, const char *source, const char *interface)
{
    return set_source_membership(udp, group, source, interface, true);
}

int rota_udp_leave_source(rota_udp udp, const char *group, const char *source,
                          const char *interface)
{
    return set_source_membership(udp, group, source, interface, false);
}

int rota_udp_fd(rota_udp handle)
{
    struct udp *udp = udp_find(handle);
    return udp ? udp->socket.fd : stale_error(handle.loop);
}

int rota_udp_unref(rota_udp udp)
{
    return rota__handle_set_ref(udp.loop, &rota__udp_kind, udp.id, false);
}

int rota_udp_ref(rota_udp udp)
{
    return rota__handle_set_ref(udp.loop, &rota__udp_kind, udp.id, true);
}
