/* Input. The kernel hands over runs, which are cut back into a datagram for each callback. */
#include "core/callback.h"
#include "core/pace.h"
#include "net/udp/udp.h"

#include <stdlib.h>

/* A socket is not read again in a turn that has had this many datagrams from it. */
enum { DATAGRAMS_PER_TURN = 256 };

/* In an exchange of lone datagrams, asking for a batch wastes a failed read each time. So a batch
 * of one is followed by some reads of one, but only while turns are quick enough that a burst would
 * not be kept waiting. */
enum { LONE_READS = 15 };
#define QUICK_TURN (100 * MICROSECOND)

/* Receive times. */

/* A smaller change in the wall clock's lead is taken for the error in measuring it. */
#define SMALLEST_STEP (20 * MICROSECOND)

/* A delay between the two readings makes the lead seem smaller, so the largest try is the best. */
static int64_t measure_lead(int tries)
{
    int64_t best = INT64_MIN;
    while (tries--) {
        struct timespec wall;
        clock_gettime(CLOCK_REALTIME, &wall);
        int64_t lead = wall.tv_sec * SECOND + wall.tv_nsec - clock_now();
        best = LARGER(best, lead);
    }
    return best;
}

static bool is_step(const struct wall_clock *wall, int64_t lead)
{
    return llabs(lead - wall->lead) >= SMALLEST_STEP;
}

static void follow_wall_clock(struct wall_clock *wall)
{
    enum { CAREFUL_TRIES = 4 };
    if (!is_step(wall, measure_lead(1)))
        return;
    int64_t lead = measure_lead(CAREFUL_TRIES);
    if (is_step(wall, lead))
        *wall = (struct wall_clock){lead, wall->lead, clock_now()};
}

/* A stamp does not say on which side of a step it was taken. Of the times that it can mean, this
 * is the later, so that a step never makes a program shed fresh work. */
static int64_t time_of_stamp(const struct wall_clock *wall, int64_t stamp, int64_t now)
{
    if (stamp == NEVER)
        return now;
    int64_t if_before = stamp - wall->former_lead;
    int64_t if_after = stamp - wall->lead;
    bool may_be_before = if_before <= wall->set_by;
    bool may_be_after = if_after <= now + SMALLEST_STEP;
    return may_be_before && (!may_be_after || if_before > if_after) ? if_before
                                                                    : SMALLER(if_after, now);
}

/* Turns the kernel's stamps into times on the loop's clock. */
static void convert_stamps(const rota_loop *loop, struct udp *udp, int64_t *times, int count)
{
    bool real = loop->clock == ROTA_CLOCK_REAL;
    if (real)
        follow_wall_clock(&udp->wall);
    int64_t now = loop_now(loop);
    for (int i = 0; i < count; i++)
        times[i] = real ? time_of_stamp(&udp->wall, times[i], now) : now;
}

/* Drops. */

static int collect_drops(struct udp *udp)
{
    uint32_t count;
    int error = rota__datagram_drops(udp->socket.fd, &count);
    if (error)
        return error;
    udp->drops += (uint32_t)(count - udp->kernel_drops);
    udp->kernel_drops = count;
    return 0;
}

int rota_udp_drops(rota_udp handle, uint64_t *count)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    int error = count && udp->options.count_drops ? collect_drops(udp) : -EINVAL;
    if (!error)
        *count = udp->drops;
    return error;
}

int rota__udp_open_input(struct udp *udp)
{
    if (udp->options.receive_times) {
        follow_wall_clock(&udp->wall);
        udp->wall.former_lead = udp->wall.lead;
    }
    return udp->options.count_drops ? collect_drops(udp) : 0;
}

/* Delivery. */

/* One socket's slice of a turn. */
struct delivery {
    size_t count;
    int64_t began;
    int64_t length;
};

/* The sockets that are backlogged divide one share among them. */
static struct delivery begin_delivery(const rota_loop *loop, struct udp_state *state)
{
    if (state->counted_turn != loop->meter.turns) {
        state->backlogged_before = state->backlogged;
        state->backlogged = 0;
        state->counted_turn = loop->meter.turns;
    }
    unsigned sharers = LARGER(state->backlogged_before, state->backlogged + 1);
    return (struct delivery){0, loop->pace.read_at, loop->pace.share / sharers};
}

static bool is_over(const rota_loop *loop, const struct delivery *delivery)
{
    return delivery->count > 0 && loop->pace.read_at - delivery->began >= delivery->length;
}

static void end_delivery(rota_loop *loop, struct udp_state *state, const struct delivery *delivery)
{
    if (!is_over(loop, delivery))
        return;
    state->backlogged++;
    loop->pace.sliced += loop->pace.read_at - delivery->began;
}

/* Delivers for as long as the program listens and the slice lasts. Cheap datagrams may overrun
 * that, since keeping them would cost as much. Returns whether the run is used up. */
static bool deliver(rota_loop *loop, struct udp *udp, struct datagram_run *run, int64_t received_at,
                    struct delivery *delivery)
{
    struct endpoint destination = run->route.local.family ? run->route.local : udp->local;
    destination.port = udp->local.port;
    rota_address peer;
    rota_address local;
    rota__udp_address(&run->route.peer, &peer);
    rota__udp_address(&destination, &local);
    rota_datagram datagram = {
        .peer = &peer, .local = &local, .ecn = run->route.ecn, .received_at = {received_at}};
    do {
        if (!udp_is_listening(udp) || !loop_is_usable(loop))
            return false;
        if (UNLIKELY(is_over(loop, delivery)) && pace_steps_are_dear(&loop->pace)) {
            rota__handle_defer(loop, &udp->handle);
            return false;
        }
        datagram.data = run->data;
        size_t size = run_take_datagram(run);
        datagram.size = SMALLER(size, udp->options.max_size);
        datagram.truncated = datagram.size < size || (run->truncated && !run->size);
        delivery->count++;
        CALL_BACK(loop, "datagram", udp->options.on_datagram, udp_handle(loop, udp), &datagram,
                  udp->arg);
        loop->pace.has_stepped = true;
        if (pace_step(loop))
            pace_flush_if_due(loop);
    } while (run->size);
    return true;
}

/* Copies what a pause left undelivered, since the next socket will receive into the same area. */
static COLD void keep(rota_loop *loop, struct udp *udp, const struct datagram_run *runs,
                      const int64_t *times, int count)
{
    ASSERT(!udp->kept.first);
    for (int i = 0; i < count && !handle_is_closed(&udp->handle); i++) {
        struct stored_run *stored = stored_run_new(loop, &runs[i], runs[i].size);
        if (stored) {
            stored->received_at = times[i];
            list_append(&udp->kept, &stored->node);
        } else {
            udp->drops += run_count_datagrams(&runs[i]);
            rota__udp_report(loop, udp, -ENOMEM);
        }
    }
}

void rota__udp_deliver_kept(rota_loop *loop, struct udp_state *state, struct udp *udp)
{
    struct delivery delivery = begin_delivery(loop, state);
    for (struct stored_run *stored;
         (stored = stored_run_of(udp->kept.first)) != NULL &&
         deliver(loop, udp, &stored->run, stored->received_at, &delivery);)
        loop_free(loop, stored_run_of(list_take_first(&udp->kept)));
    if (is_over(loop, &delivery))
        udp->spent_turn = loop->meter.turns;
    end_delivery(loop, state, &delivery);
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
    /* What is kept comes first, in the pending phase. */
    if (UNLIKELY(udp->kept.first)) {
        rota__handle_defer(loop, &udp->handle);
        return;
    }
    if (UNLIKELY(udp->spent_turn == loop->meter.turns))
        return;
    struct delivery delivery = begin_delivery(loop, state);
    while (delivery.count < DATAGRAMS_PER_TURN && !is_over(loop, &delivery) &&
           udp_is_listening(udp) && loop_is_usable(loop)) {
        struct datagram_run runs[RUNS_PER_CALL];
        int64_t room[RUNS_PER_CALL];
        int64_t *stamps = udp->options.receive_times ? room : NULL;
        int most = batch_size(udp);
        int later_error = 0;
        int count =
            rota__datagram_receive(&udp->socket, state->area, runs, stamps, most, &later_error);
        if (UNLIKELY(later_error))
            rota__udp_report(loop, udp, later_error);
        loop->backend->system_calls++;
        for (int i = 0; i < count; i++)
            loop->meter.bytes_received += runs[i].size;
        if (most > 1)
            udp->lone_reads = count == 1 && !delivery.count ? LONE_READS : 0;
        if (count <= 0) {
            note_no_input(loop, udp, count, hung_up);
            break;
        }
        if (count > 1)
            state->area_busy = loop->memory.surplus = true;
        /* Fetching many is no work of the first one's. */
        if (count > 1 || runs[0].size > runs[0].segment)
            pace_restart(&loop->pace, loop_now(loop));
        if (stamps)
            convert_stamps(loop, udp, stamps, count);
        static const int64_t no_times[RUNS_PER_CALL];
        const int64_t *times = stamps ? stamps : no_times;
        int done = 0;
        while (done < count && deliver(loop, udp, &runs[done], times[done], &delivery))
            done++;
        if (done < count)
            keep(loop, udp, runs + done, times + done, count - done);
        if (done < RUNS_PER_CALL)
            break;
    }
    end_delivery(loop, state, &delivery);
}
