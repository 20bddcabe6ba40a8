/* Input. The kernel hands over runs, which are cut back into a datagram for each callback. */
#include "core/callback.h"
#include "net/udp/udp.h"

/* A socket is not read again in a turn that has had this many datagrams from it. */
enum { DATAGRAMS_PER_TURN = 256 };

/* In an exchange of lone datagrams, asking for a batch wastes a failed read each time. So a batch
 * of one is followed by some reads of one, but only while turns are quick enough that a burst would
 * not be kept waiting. */
enum { LONE_READS = 15 };
#define QUICK_TURN (100 * MICROSECOND)

/* Delivers for as long as the program listens. Returns whether the run is used up. */
static bool deliver(rota_loop *loop, struct udp *udp, struct datagram_run *run, size_t *count)
{
    struct endpoint destination = run->route.local.family ? run->route.local : udp->local;
    destination.port = udp->local.port;
    rota_address peer;
    rota_address local;
    rota__udp_address(&run->route.peer, &peer);
    rota__udp_address(&destination, &local);
    rota_datagram datagram = {.peer = &peer, .local = &local, .ecn = run->route.ecn};
    do {
        if (!udp_is_listening(udp) || !loop_is_usable(loop))
            return false;
        datagram.data = run->data;
        size_t size = run_take_datagram(run);
        datagram.size = SMALLER(size, udp->options.max_size);
        datagram.truncated = datagram.size < size || (run->truncated && !run->size);
        ++*count;
        CALL_BACK(loop, "datagram", udp->options.on_datagram, udp_handle(loop, udp), &datagram,
                  udp->arg);
    } while (run->size);
    return true;
}

/* Copies what a pause left undelivered, since the next socket will receive into the same area. */
static COLD void keep(rota_loop *loop, struct udp *udp, const struct datagram_run *runs, int count)
{
    ASSERT(!udp->kept.first);
    for (int i = 0; i < count && !handle_is_closed(&udp->handle); i++) {
        struct stored_run *stored = stored_run_new(loop, &runs[i], runs[i].size);
        if (stored)
            list_append(&udp->kept, &stored->node);
        else
            rota__udp_report(loop, udp, -ENOMEM);
    }
}

void rota__udp_deliver_kept(rota_loop *loop, struct udp *udp)
{
    size_t count = 0;
    while (udp->kept.first && deliver(loop, udp, &stored_run_of(udp->kept.first)->run, &count))
        loop_free(loop, stored_run_of(list_take_first(&udp->kept)));
}

static COLD void note_no_input(rota_loop *loop, struct udp *udp, int result, bool hung_up)
{
    bool empty = result == -EAGAIN || result == -EINTR;
    if (result == 0 || (empty && hung_up && rota__datagram_input_is_shut(udp->socket.fd))) {
        udp->input_ended = true;
        rota__udp_report(loop, udp, -ROTA_EEOF);
        rota__udp_update_poll(loop, udp);
    } else if (!empty) {
        rota__udp_report(loop, udp, result);
        rota__udp_take_errors(loop, udp);
    }
}

static int batch_size(struct udp *udp)
{
    int64_t before = udp->last_read;
    udp->last_read = clock_now();
    if (!udp->lone_reads || udp->last_read - before > QUICK_TURN)
        return RUNS_PER_CALL;
    udp->lone_reads--;
    return 1;
}

void rota__udp_receive(rota_loop *loop, struct udp_state *state, struct udp *udp, bool hung_up)
{
    if (UNLIKELY(udp->kept.first))
        rota__udp_deliver_kept(loop, udp);
    size_t delivered = 0;
    while (delivered < DATAGRAMS_PER_TURN && udp_is_listening(udp) && loop_is_usable(loop)) {
        struct datagram_run runs[RUNS_PER_CALL];
        int most = batch_size(udp);
        int count = rota__datagram_receive(udp->socket.fd, state->area, runs, most);
        loop->backend->system_calls++;
        for (int i = 0; i < count; i++)
            loop->meter.bytes_received += runs[i].size;
        if (most > 1)
            udp->lone_reads = count == 1 && !delivered ? LONE_READS : 0;
        if (count <= 0) {
            note_no_input(loop, udp, count, hung_up);
            return;
        }
        if (count > 1)
            state->area_busy = loop->memory.surplus = true;
        int done = 0;
        while (done < count && deliver(loop, udp, &runs[done], &delivered))
            done++;
        if (done < count)
            keep(loop, udp, runs + done, count - done);
        if (done < RUNS_PER_CALL)
            return;
    }
}
