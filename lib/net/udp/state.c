/* The changes to a socket that input and output both make: its poll, its errors and its end. */
#include "base/options.h"
#include "net/udp/udp.h"

size_t rota__udp_free_runs(rota_loop *loop, struct list *runs)
{
    size_t count = 0;
    for (struct stored_run *stored; (stored = stored_run_of(list_take_first(runs))) != NULL;) {
        count += run_count_datagrams(&stored->run);
        loop_free(loop, stored);
    }
    return count;
}

void rota__udp_end(rota_loop *loop, struct udp *udp, int status)
{
    udp->status = OR_DEFAULT(udp->status, status);
    udp->unsent += rota__udp_free_runs(loop, &udp->output);
    udp->queued = 0;
    udp->blocked = false;
    rota_lookup_cancel(udp->lookup);
    rota__handle_close(loop, &udp->handle);
    rota__operation_stop(loop, &udp->poll, &udp->handle);
}

static int events_needed(const struct udp *udp)
{
    if (udp_awaits_peer(udp))
        return 0;
    bool reads = udp_is_listening(udp) && !udp->input_ended;
    if (reads || udp->blocked)
        return (reads ? ROTA_READABLE : 0) | (udp->blocked ? ROTA_WRITABLE : 0);
    /* A socket that is not being read must still hear that its datagrams were refused. */
    bool wants_errors = udp->options.on_error && !udp->hung_up && !handle_is_closed(&udp->handle);
    return wants_errors ? ROTA_READABLE | OPERATION_ERRORS_ONLY : 0;
}

int rota__udp_set_events(rota_loop *loop, struct udp *udp)
{
    const int mask = OPERATION_EVENTS | OPERATION_ERRORS_ONLY;
    struct operation *poll = &udp->poll;
    int events = events_needed(udp);
    if (!events) {
        rota__operation_stop(loop, poll, &udp->handle);
        return 0;
    }
    if (operation_is_wanted(poll) && events == (poll->flags & mask))
        return 0;
    poll->flags = (uint8_t)((poll->flags & ~mask) | events);
    int result = rota__operation_start(loop, poll, &udp->handle);
    return result == OPERATION_STARTED ? 0 : result;
}

void rota__udp_update_poll(rota_loop *loop, struct udp *udp)
{
    int error = rota__udp_set_events(loop, udp);
    if (error)
        rota__udp_end(loop, udp, error);
}

void rota__udp_report(rota_loop *loop, struct udp *udp, int error)
{
    udp->error = OR_DEFAULT(udp->error, error);
    rota__handle_defer(loop, &udp->handle);
}

bool rota__udp_take_errors(rota_loop *loop, struct udp *udp)
{
    int error = rota__datagram_take_errors(udp->socket.fd, &loop->backend->system_calls);
    if (error)
        rota__udp_report(loop, udp, error);
    return error != 0;
}

void rota__udp_address(const struct endpoint *endpoint, rota_address *address)
{
    *address = (rota_address){0};
    address->length = rota__endpoint_write(endpoint, endpoint->family, &address->storage);
}
