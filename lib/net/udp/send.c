/* Queueing output. Datagrams are copied into runs, which transmit.c sends at the loop's flush. */
#include "base/options.h"
#include "net/udp/udp.h"

enum { RUN_GROWTH = 8 };

static void mark_dirty(rota_loop *loop, struct udp *udp)
{
    struct udp_state *state = part_state(loop, &rota__udp_kind);
    udp->dirty = true;
    fifo_append(&state->dirty, &udp->dirty_node);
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

/* Whether the kernel would cut `next` off the end of the run as a datagram of its own. */
static bool continues(const struct udp *udp, const struct stored_run *stored,
                      const struct datagram_run *next)
{
    const struct datagram_run *run = &stored->run;
    return next->size > 0 && next->size <= run->segment && udp_sends_whole(udp, stored) &&
           run->size == stored->count * run->segment &&
           memcmp(&run->route, &next->route, sizeof next->route) == 0;
}

static size_t full_size(size_t segment)
{
    return SMALLER(segment * SEGMENTS_PER_RUN, LARGEST_IPV4_DATAGRAM);
}

static COLD struct stored_run *grow_last(rota_loop *loop, struct udp *udp)
{
    struct stored_run *old = stored_run_of(udp->output.last);
    size_t capacity = SMALLER((size_t)old->run.size * RUN_GROWTH, full_size(old->run.segment));
    struct stored_run *stored = stored_run_new(loop, &old->run, capacity);
    if (!stored)
        return NULL;
    stored->count = old->count;
    list_remove(&udp->output, &old->node);
    list_append(&udp->output, &stored->node);
    loop_free(loop, old);
    return stored;
}

static int extend_last(rota_loop *loop, struct udp *udp, const struct datagram_run *datagram)
{
    struct stored_run *stored = stored_run_of(udp->output.last);
    if (sizeof *stored + stored->run.size + datagram->size > block_capacity(stored))
        stored = grow_last(loop, udp);
    if (!stored)
        return -ENOMEM;
    memcpy(stored->bytes + stored->run.size, datagram->data, datagram->size);
    stored->run.size += datagram->size;
    stored->count++;
    return 0;
}

static int append(rota_loop *loop, struct udp *udp, const struct datagram_run *datagram)
{
    struct stored_run *last = stored_run_of(udp->output.last);
    size_t capacity = datagram->size;
    if (last && continues(udp, last, datagram)) {
        capacity = full_size(last->run.segment);
        if (last->run.size + datagram->size <= capacity)
            return extend_last(loop, udp, datagram);
    }
    struct stored_run *stored = stored_run_new(loop, datagram, capacity);
    if (!stored)
        return -ENOMEM;
    list_append(&udp->output, &stored->node);
    udp->queued += sizeof *stored;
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

static int describe(const struct udp *udp, const rota_datagram *datagram, struct datagram_run *run)
{
    uint32_t size = (uint32_t)datagram->size;
    *run = (struct datagram_run){
        .route.ecn = datagram->ecn, .size = size, .segment = size, .data = datagram->data};
    if (!datagram->data && datagram->size)
        return -EINVAL;
    int error = choose_peer(udp, datagram->peer, &run->route.peer);
    if (error)
        return error;
    int family = OR_DEFAULT(udp->peer.family, run->route.peer.family);
    if (datagram->size > (family == AF_INET6 ? LARGEST_IPV6_DATAGRAM : LARGEST_IPV4_DATAGRAM))
        return -EMSGSIZE;
    return choose_source(udp, datagram->local, &run->route);
}

static int queue(rota_udp handle, const rota_datagram *datagram)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    struct datagram_run run;
    int error = describe(udp, datagram, &run);
    if (error)
        return error;
    if (udp->output.first && udp->queued + run.size > udp->options.output_limit) {
        udp->owes_drain = true;
        return -ENOBUFS;
    }
    error = append(handle.loop, udp, &run);
    if (error)
        return error;
    udp->queued += run.size;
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
