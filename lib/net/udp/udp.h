/* A UDP socket, as its own files see it. Each file calls only those listed above it here. */
#ifndef ROTA_NET_UDP_UDP_H
#define ROTA_NET_UDP_UDP_H

#include "base/list.h"
#include "core/operation.h"
#include "os/datagram.h"

/* A run with its own copy of the bytes. It shrinks from the front as datagrams are sent or
 * delivered. */
struct stored_run {
    struct list_node node;
    struct datagram_run run;
    union {
        struct {             /* for output */
            uint8_t count;   /* of datagrams put in */
            bool retried;    /* its first datagram has failed once */
            int16_t refusal; /* the error with which the kernel refused to segment it */
        };
        int64_t received_at; /* for input */
    };
    char bytes[];
};

/* How far the wall clock, with which the kernel stamps datagrams, is ahead of the loop's. */
struct wall_clock {
    int64_t lead;
    int64_t former_lead; /* before it was last set */
    int64_t set_by;      /* when that was noticed, on the loop's clock */
};

struct udp {
    struct handle handle;
    struct operation poll;
    struct datagram_socket socket;
    struct endpoint local;
    struct endpoint peer; /* none unless connected */
    rota_lookup lookup;   /* of the peer; it holds the socket until it has ended */

    struct list output; /* of stored runs */
    size_t queued;      /* their size, headers included */
    struct fifo_node dirty_node;
    struct list kept; /* runs that had been received when the program paused */

    struct wall_clock wall; /* for receive_times */
    uint64_t drops;
    uint32_t kernel_drops; /* the kernel's count when it was last added to `drops` */

    int64_t last_read;
    uint64_t spent_turn; /* the last in which what was kept used up its slice */
    uint8_t lone_reads;  /* left before a whole batch is next asked for */
    bool dirty;
    bool blocked;    /* the kernel's buffer is full */
    bool owes_drain; /* on_drain is due once the output is empty */
    bool paused;
    bool input_ended;
    bool hung_up; /* shutdown(2) has made every poll complete at once */
    bool wildcard;
    int error; /* yet to be reported */
    int status;
    size_t unsent;
    struct {
        rota_timer alarm;
        int64_t start;
        int64_t stalled; /* the meter's, at the start */
        bool extended;
    } linger;

    rota_udp_options options; /* with the defaults filled in */
    void *arg;
};

struct udp_state {
    struct fifo dirty; /* sockets with new output; each is held until the flush */
    char *area;        /* that every socket receives into */
    bool area_busy;    /* a burst has come since the last trim */
    /* How many sockets have run out of time in the turn `counted_turn`, and in the one before. */
    unsigned backlogged, backlogged_before;
    uint64_t counted_turn;
};

/* state.c */
/* Closes it, and gives up whatever is queued. */
void rota__udp_end(rota_loop *loop, struct udp *udp, int status);
/* Polls for what the socket now needs. */
int rota__udp_set_events(rota_loop *loop, struct udp *udp);
/* The same, but a failure closes it. */
void rota__udp_update_poll(rota_loop *loop, struct udp *udp);
/* Tells on_error, in the pending phase. */
void rota__udp_report(rota_loop *loop, struct udp *udp, int error);
/* Reports the errors that the kernel holds for the socket. Returns whether it held any. */
bool rota__udp_take_errors(rota_loop *loop, struct udp *udp);
void rota__udp_address(const struct endpoint *endpoint, rota_address *address);
/* Returns how many datagrams they held. */
size_t rota__udp_free_runs(rota_loop *loop, struct list *runs);

/* transmit.c */
/* Sends until the queue is empty or the kernel is full. */
void rota__udp_transmit(rota_loop *loop, struct udp *udp);
void rota__udp_flush_all(rota_loop *loop, void *state);

/* receive.c */
/* Prepares for receive_times and count_drops, before the socket is bound. */
int rota__udp_open_input(struct udp *udp);
void rota__udp_receive(rota_loop *loop, struct udp_state *state, struct udp *udp, bool hung_up);
void rota__udp_deliver_kept(rota_loop *loop, struct udp_state *state, struct udp *udp);

/* socket.c */
extern HIDDEN struct kind rota__udp_kind;
void rota__udp_polled(rota_loop *loop, const struct completion *completion);

static inline struct udp *udp_find(rota_udp handle)
{
    return handle_find(handle.loop, &rota__udp_kind, handle.id);
}

static inline rota_udp udp_handle(rota_loop *loop, const struct udp *udp)
{
    return (rota_udp){loop, handle_id(&udp->handle)};
}

static inline bool udp_is_listening(const struct udp *udp)
{
    return udp->options.on_datagram && !udp->paused && !handle_is_closed(&udp->handle);
}

static inline bool udp_awaits_peer(const struct udp *udp)
{
    return udp->lookup.loop != NULL;
}

static inline bool udp_can_reach(const struct udp *udp, const struct endpoint *peer)
{
    return peer->family == udp->socket.family || udp->socket.family == AF_INET6;
}

/* NULL for NULL. */
static inline struct stored_run *stored_run_of(struct list_node *node)
{
    return LIST_OBJECT(node, struct stored_run, node);
}

/* Whether the kernel takes it as one message, and segments it. */
static inline bool udp_sends_whole(const struct udp *udp, const struct stored_run *stored)
{
    return !stored->refusal && stored->run.segment <= udp->socket.largest_segment;
}

static inline uint32_t run_count_datagrams(const struct datagram_run *run)
{
    return run->size ? (run->size - 1) / run->segment + 1 : 1;
}

/* Removes the first datagram, and returns its size. */
static inline uint32_t run_take_datagram(struct datagram_run *run)
{
    uint32_t size = SMALLER(run->size, run->segment);
    run->data += size;
    run->size -= size;
    return size;
}

/* A copy of `run` with room for `capacity` bytes in all; NULL when out of memory. */
static inline struct stored_run *stored_run_new(rota_loop *loop, const struct datagram_run *run,
                                                size_t capacity)
{
    struct stored_run *stored = loop_alloc(loop, sizeof *stored + capacity);
    if (!stored)
        return NULL;
    *stored = (struct stored_run){.run = *run, .count = 1};
    stored->run.data = stored->bytes;
    if (run->size)
        memcpy(stored->bytes, run->data, run->size);
    return stored;
}

#endif
