/* Input. The kernel hands over parcels, which are cut back into a datagram for each callback. */
#include "core/callback.h"
#include "net/udp/udp.h"

/* A socket is not read again in a turn that has had this many datagrams from it. */
enum { DATAGRAMS_PER_TURN = 256 };

/* In an exchange of lone datagrams, asking for a batch wastes a failed read each time. So a batch
 * of one is followed by some reads of one, but only while turns are quick enough that a burst would
 * not be kept waiting. */
enum { LONE_READS = 15 };
#define QUICK_TURN (100 * MICROSECOND)

/* Delivers for as long as the program listens. Returns whether the parcel is used up. */
static bool deliver(rota_loop *loop, struct udp *udp, struct parcel *parcel, size_t *count)
{
    struct endpoint destination = parcel->route.local.family ? parcel->route.local : udp->local;
    destination.port = udp->local.port;
    rota_address peer;
    rota_address local;
    rota__udp_address(&parcel->route.peer, &peer);
    rota__udp_address(&destination, &local);
    rota_datagram datagram = {.peer = &peer, .local = &local, .ecn = parcel->route.ecn};
    do {
        if (!udp_is_listening(udp) || !loop_is_usable(loop))
            return false;
        datagram.data = parcel->data;
        size_t size = parcel_take(parcel);
        datagram.size = SMALLER(size, udp->options.max_size);
        datagram.truncated = datagram.size < size || (parcel->truncated && !parcel->size);
        ++*count;
        CALL_BACK(loop, "datagram", udp->options.on_datagram, udp_handle(loop, udp), &datagram,
                  udp->arg);
    } while (parcel->size);
    return true;
}

/* Keeps what a pause has overtaken, since the next socket will receive into the same area. */
static COLD void hold(rota_loop *loop, struct udp *udp, const struct parcel *parcels, int count)
{
    struct run **link = &udp->held;
    for (int i = 0; i < count && !handle_is_closed(&udp->handle); i++) {
        *link = run_new(loop, &parcels[i], parcels[i].size);
        if (*link)
            link = &(*link)->next;
        else
            rota__udp_report(loop, udp, -ENOMEM);
    }
}

void rota__udp_deliver_held(rota_loop *loop, struct udp *udp)
{
    size_t count = 0;
    for (struct run *run; (run = udp->held) != NULL && deliver(loop, udp, &run->parcel, &count);) {
        udp->held = run->next;
        loop_free(loop, run);
    }
}

static COLD void note_nothing(rota_loop *loop, struct udp *udp, int result, bool hung_up)
{
    bool empty = result == -EAGAIN || result == -EINTR;
    if (result == 0 || (empty && hung_up && rota__datagram_input_is_shut(udp->socket.fd))) {
        udp->input_ended = true;
        rota__udp_report(loop, udp, -ROTA_EEOF);
        rota__udp_update_poll(loop, udp);
    } else if (!empty) {
        rota__udp_report(loop, udp, result);
    }
}

static int batch_size(struct udp *udp)
{
    int64_t before = udp->last_read;
    udp->last_read = clock_now();
    if (!udp->lone_reads || udp->last_read - before > QUICK_TURN)
        return PARCELS_PER_CALL;
    udp->lone_reads--;
    return 1;
}

void rota__udp_receive(rota_loop *loop, struct udp *udp, bool hung_up)
{
    struct udp_state *state = part_state(loop, &rota__udp_kind);
    rota__udp_deliver_held(loop, udp);
    size_t delivered = 0;
    while (delivered < DATAGRAMS_PER_TURN && udp_is_listening(udp) && loop_is_usable(loop)) {
        struct parcel parcels[PARCELS_PER_CALL];
        int most = batch_size(udp);
        int count = rota__datagram_receive(udp->socket.fd, state->area, parcels, most);
        loop->backend->system_calls++;
        for (int i = 0; i < count; i++)
            loop->meter.bytes_received += parcels[i].size;
        if (most > 1)
            udp->lone_reads = count == 1 && !delivered ? LONE_READS : 0;
        if (count <= 0) {
            note_nothing(loop, udp, count, hung_up);
            return;
        }
        if (count > 1)
            state->area_busy = loop->memory.surplus = true;
        int done = 0;
        while (done < count && deliver(loop, udp, &parcels[done], &delivered))
            done++;
        if (done < count)
            hold(loop, udp, parcels + done, count - done);
        if (done < PARCELS_PER_CALL)
            return;
    }
}

static int set_paused(rota_udp handle, bool paused)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    udp->paused = paused;
    rota__udp_update_poll(handle.loop, udp);
    if (!paused && udp->held)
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
