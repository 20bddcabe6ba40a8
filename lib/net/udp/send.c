/* Output. Datagrams are copied into runs, each of which the kernel takes as one message and cuts up
 * itself, and all of a socket's runs leave together at the loop's flush. */
#include "base/options.h"
#include "net/udp/udp.h"

enum { RUN_GROWTH = 8 };

/* The queue. */

size_t rota__udp_free_runs(rota_loop *loop, struct run **runs)
{
    size_t count = 0;
    for (struct run *run; (run = *runs) != NULL;) {
        count += run->parcel.size ? (run->parcel.size - 1) / run->parcel.segment + 1 : 1;
        *runs = run->next;
        loop_free(loop, run);
    }
    return count;
}

static bool is_sent_whole(const struct udp *udp, const struct run *run)
{
    return !run->refusal && run->parcel.segment <= udp->socket.largest_segment;
}

/* Removes one message's worth: a run, or a datagram of a run that the kernel will not cut. */
static void remove_first(rota_loop *loop, struct udp *udp, bool whole)
{
    struct run *run = udp->first;
    run->retried = false;
    udp->queued -= whole ? run->parcel.size : parcel_take(&run->parcel);
    if (!whole && run->parcel.size)
        return;
    udp->queued -= sizeof *run;
    udp->first = run->next;
    if (udp->last == &run->next)
        udp->last = &udp->first;
    loop_free(loop, run);
}

/* Transmission. */

static int gather(const struct udp *udp, struct parcel *parcels)
{
    int count = 0;
    for (const struct run *run = udp->first; run && count < PARCELS_PER_CALL; run = run->next) {
        struct parcel rest = run->parcel;
        if (is_sent_whole(udp, run)) {
            parcels[count++] = rest;
            continue;
        }
        do {
            parcels[count] = rest;
            parcels[count++].size = parcel_take(&rest);
        } while (rest.size && count < PARCELS_PER_CALL);
    }
    return count;
}

static void note_sent(rota_loop *loop, struct udp *udp, const struct parcel *parcels, int count)
{
    for (int i = 0; i < count; i++) {
        const struct run *run = udp->first;
        /* It went singly, so the offload was at fault: the device has none, or the size is past the
         * path's MTU. */
        if (UNLIKELY(run->refusal) && parcels[i].size == run->parcel.segment) {
            uint32_t largest = run->refusal == -EIO ? 0 : run->parcel.segment - 1;
            udp->socket.largest_segment = SMALLER(udp->socket.largest_segment, largest);
        }
        remove_first(loop, udp, parcels[i].size == run->parcel.size);
    }
}

static COLD void note_failure(rota_loop *loop, struct udp *udp, const struct parcel *parcel,
                              int error)
{
    struct run *run = udp->first;
    if (parcel->size > parcel->segment &&
        (error == -EIO || error == -EINVAL || error == -EMSGSIZE)) {
        run->refusal = (int16_t)error;
        return;
    }
    rota__udp_report(loop, udp, error);
    /* On a connected socket, the error may be the answer to an earlier datagram. */
    if (udp->peer.family && !run->retried)
        run->retried = true;
    else
        remove_first(loop, udp, parcel->size == run->parcel.size);
}

void rota__udp_transmit(rota_loop *loop, struct udp *udp)
{
    if (udp_awaits_peer(udp))
        return;
    int sent = 0;
    while (udp->first && sent != -EAGAIN) {
        struct parcel parcels[PARCELS_PER_CALL];
        sent = rota__datagram_send(&udp->socket, parcels, gather(udp, parcels));
        loop->backend->system_calls++;
        for (int i = 0; i < sent; i++)
            loop->meter.bytes_sent += parcels[i].size;
        if (sent >= 0)
            note_sent(loop, udp, parcels, sent);
        else if (sent != -EAGAIN && sent != -EINTR)
            note_failure(loop, udp, parcels, sent);
    }
    if (!udp->first && udp->owes_drain)
        rota__handle_defer(loop, &udp->handle);
    if (udp->blocked != (udp->first != NULL)) {
        udp->blocked = !udp->blocked;
        rota__udp_update_poll(loop, udp);
    }
}

void rota__udp_flush_all(rota_loop *loop, void *state)
{
    struct udp_state *self = state;
    for (struct udp *udp; (udp = self->dirty) != NULL;) {
        self->dirty = udp->next_dirty;
        udp->dirty = false;
        if (!loop->freeing && !udp->blocked)
            rota__udp_transmit(loop, udp);
        rota__handle_release(loop, &udp->handle);
    }
}

static void mark_dirty(rota_loop *loop, struct udp *udp)
{
    struct udp_state *state = part_state(loop, &rota__udp_kind);
    udp->dirty = true;
    udp->next_dirty = state->dirty;
    state->dirty = udp;
    handle_hold(&udp->handle);
    rota__part_want_flush(loop, &rota__udp_kind);
}

int rota_udp_flush(rota_udp handle)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    rota__udp_transmit(handle.loop, udp);
    return 0;
}

/* Queueing. */

/* Whether the kernel would cut `next` off the end of the run as a datagram of its own. */
static bool continues(const struct udp *udp, const struct run *run, const struct parcel *next)
{
    const struct parcel *parcel = &run->parcel;
    return next->size > 0 && next->size <= parcel->segment && is_sent_whole(udp, run) &&
           parcel->size == run->count * parcel->segment &&
           memcmp(&parcel->route, &next->route, sizeof next->route) == 0;
}

static size_t full_size(size_t segment)
{
    return SMALLER(segment * SEGMENTS_PER_PARCEL, LARGEST_IPV4_DATAGRAM);
}

static COLD struct run *grow_last(rota_loop *loop, struct udp *udp)
{
    struct run *old = *udp->last;
    size_t capacity =
        SMALLER((size_t)old->parcel.size * RUN_GROWTH, full_size(old->parcel.segment));
    struct run *run = run_new(loop, &old->parcel, capacity);
    if (!run)
        return NULL;
    run->count = old->count;
    loop_free(loop, old);
    return *udp->last = run;
}

static int extend_last(rota_loop *loop, struct udp *udp, const struct parcel *datagram)
{
    struct run *run = *udp->last;
    if (sizeof *run + run->parcel.size + datagram->size > block_capacity(run))
        run = grow_last(loop, udp);
    if (!run)
        return -ENOMEM;
    memcpy(run->bytes + run->parcel.size, datagram->data, datagram->size);
    run->parcel.size += datagram->size;
    run->count++;
    return 0;
}

static int append(rota_loop *loop, struct udp *udp, const struct parcel *datagram)
{
    struct run *last = udp->first ? *udp->last : NULL;
    size_t capacity = datagram->size;
    if (last && continues(udp, last, datagram)) {
        capacity = full_size(last->parcel.segment);
        if (last->parcel.size + datagram->size <= capacity)
            return extend_last(loop, udp, datagram);
    }
    struct run *run = run_new(loop, datagram, capacity);
    if (!run)
        return -ENOMEM;
    udp->last = last ? &last->next : &udp->first;
    *udp->last = run;
    udp->queued += sizeof *run;
    return 0;
}

static int choose_peer(const struct udp *udp, const rota_address *address, struct endpoint *peer)
{
    if (UNLIKELY(udp_awaits_peer(udp)))
        return address ? -EISCONN : 0;
    if (!address)
        return udp->peer.family ? 0 : -EDESTADDRREQ;
    if (!endpoint_read(peer, &address->storage) || !udp_can_reach(udp, peer))
        return -EAFNOSUPPORT;
    if (!udp->peer.family)
        return peer->port ? 0 : -EINVAL;
    if (memcmp(peer, &udp->peer, sizeof *peer) != 0)
        return -EISCONN;
    *peer = (struct endpoint){0};
    return 0;
}

/* Only a socket on every interface has a choice, and a group is never a source. */
static int choose_source(const struct udp *udp, const rota_address *address, struct route *route)
{
    struct endpoint local;
    if (!address || !udp->wildcard)
        return 0;
    if (!endpoint_read(&local, &address->storage))
        return -EAFNOSUPPORT;
    if (endpoint_is_wildcard(&local) || endpoint_is_multicast(&local))
        return 0;
    route->local = local;
    return local.family == route->peer.family ? 0 : -EAFNOSUPPORT;
}

static int describe(const struct udp *udp, const rota_datagram *datagram, struct parcel *parcel)
{
    uint32_t size = (uint32_t)datagram->size;
    *parcel = (struct parcel){
        .route.ecn = datagram->ecn, .size = size, .segment = size, .data = datagram->data};
    if (!datagram->data && datagram->size)
        return -EINVAL;
    int error = choose_peer(udp, datagram->peer, &parcel->route.peer);
    if (error)
        return error;
    int family = OR_DEFAULT(udp->peer.family, parcel->route.peer.family);
    if (datagram->size > (family == AF_INET6 ? LARGEST_IPV6_DATAGRAM : LARGEST_IPV4_DATAGRAM))
        return -EMSGSIZE;
    return choose_source(udp, datagram->local, &parcel->route);
}

static int queue(rota_udp handle, const rota_datagram *datagram)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    struct parcel parcel;
    int error = describe(udp, datagram, &parcel);
    if (error)
        return error;
    if (udp->first && udp->queued + parcel.size > udp->options.output_limit) {
        udp->owes_drain = true;
        return -ENOBUFS;
    }
    error = append(handle.loop, udp, &parcel);
    if (error)
        return error;
    udp->queued += parcel.size;
    if (!udp->dirty)
        mark_dirty(handle.loop, udp);
    bool high = udp->queued > udp->options.high_water;
    udp->owes_drain |= high;
    return high;
}

int rota_udp_send(rota_udp udp, const void *data, size_t size, const rota_address *peer)
{
    return queue(udp, &(rota_datagram){data, size, peer});
}

int rota_udp_reply(rota_udp udp, const rota_datagram *request, const void *data, size_t size)
{
    return request ? queue(udp, &(rota_datagram){data, size, request->peer, request->local})
                   : -EINVAL;
}

int rota_udp_send_datagram(rota_udp udp, const rota_datagram *datagram)
{
    if (!datagram || (unsigned)datagram->ecn > ROTA_ECN_CE)
        return -EINVAL;
    return HAS_UNKNOWN_OPTION(datagram) ? -ENOTSUP : queue(udp, datagram);
}
