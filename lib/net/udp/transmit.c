/* Handing the queue to the kernel. A run goes as one message, which the kernel segments, and all of
 * a socket's runs go in one batch. */
#include "net/udp/udp.h"

/* Removes one message's worth: a run, or a datagram of a run that the kernel will not cut. */
static void remove_first(rota_loop *loop, struct udp *udp, bool whole)
{
    struct stored_run *stored = stored_run_of(udp->output.first);
    ASSERT(udp->queued >= sizeof *stored + stored->run.size);
    stored->retried = false;
    udp->queued -= whole ? stored->run.size : run_take_datagram(&stored->run);
    if (!whole && stored->run.size)
        return;
    udp->queued -= sizeof *stored;
    list_remove(&udp->output, &stored->node);
    ASSERT(!udp->output.first == !udp->queued);
    loop_free(loop, stored);
}

/* Lists up to `most` messages from the front of the queue, and returns how many. */
static int gather(const struct udp *udp, struct datagram_run *runs, int most)
{
    int count = 0;
    LIST_FOR_EACH (&udp->output, struct stored_run, node, stored) {
        struct datagram_run rest = stored->run;
        if (udp_sends_whole(udp, stored)) {
            runs[count++] = rest;
        } else {
            do {
                runs[count] = rest;
                runs[count++].size = run_take_datagram(&rest);
            } while (rest.size && count < most);
        }
        if (count == most)
            break;
    }
    return count;
}

static void note_sent(rota_loop *loop, struct udp *udp, const struct datagram_run *runs, int count)
{
    for (int i = 0; i < count; i++) {
        const struct stored_run *stored = stored_run_of(udp->output.first);
        /* It went singly, so the offload was at fault: the device has none, or the size is past the
         * path's MTU. */
        if (UNLIKELY(stored->refusal) && runs[i].size == stored->run.segment) {
            uint32_t largest = stored->refusal == -EIO ? 0 : stored->run.segment - 1;
            udp->socket.largest_segment = SMALLER(udp->socket.largest_segment, largest);
        }
        remove_first(loop, udp, runs[i].size == stored->run.size);
    }
}

static COLD void note_failure(rota_loop *loop, struct udp *udp, const struct datagram_run *run,
                              int error)
{
    struct stored_run *stored = stored_run_of(udp->output.first);
    if (run->size > run->segment && (error == -EIO || error == -EINVAL || error == -EMSGSIZE)) {
        stored->refusal = (int16_t)error;
        return;
    }
    rota__udp_report(loop, udp, error);
    /* The error may be the answer to an earlier datagram: on a connected socket, or on one that
     * has an error queue. */
    bool may_be_earlier = rota__udp_take_errors(loop, udp) || udp->peer.family;
    if (may_be_earlier && !stored->retried)
        stored->retried = true;
    else
        remove_first(loop, udp, run->size == stored->run.size);
}

void rota__udp_transmit(rota_loop *loop, struct udp *udp)
{
    if (udp_awaits_peer(udp))
        return;
    int sent = 0;
    bool stopped_short = false;
    bool error_was_hidden = false;
    while (udp->output.first && sent != -EAGAIN) {
        struct datagram_run runs[RUNS_PER_CALL];
        int count = gather(udp, runs, error_was_hidden && !udp->error ? 1 : RUNS_PER_CALL);
        sent = rota__datagram_send(&udp->socket, runs, count);
        /* A batch that stops short does not say why. If the next call sends the same message, the
         * error was the answer to an earlier one, and is lost. Sending singly shows the next. */
        error_was_hidden |= stopped_short && sent > 0;
        stopped_short = sent > 0 && sent < count;
        loop->backend->system_calls++;
        for (int i = 0; i < sent; i++)
            loop->meter.bytes_sent += runs[i].size;
        if (sent >= 0)
            note_sent(loop, udp, runs, sent);
        else if (sent != -EAGAIN && sent != -EINTR)
            note_failure(loop, udp, runs, sent);
    }
    if (!udp->output.first && udp->owes_drain)
        rota__handle_defer(loop, &udp->handle);
    if (udp->blocked != (udp->output.first != NULL)) {
        udp->blocked = !udp->blocked;
        rota__udp_update_poll(loop, udp);
    }
}

void rota__udp_flush_all(rota_loop *loop, void *state)
{
    struct udp_state *self = state;
    for (struct fifo_node *node; (node = fifo_take_first(&self->dirty)) != NULL;) {
        struct udp *udp = CONTAINER_OF(node, struct udp, dirty_node);
        ASSERT(udp->dirty);
        udp->dirty = false;
        if (!loop->freeing && !udp->blocked)
            rota__udp_transmit(loop, udp);
        rota__handle_release(loop, &udp->handle);
    }
}
