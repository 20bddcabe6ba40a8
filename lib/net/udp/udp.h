/* A UDP socket, as its own files see it. */
#ifndef ROTA_NET_UDP_UDP_H
#define ROTA_NET_UDP_UDP_H

#include "core/operation.h"
#include "os/datagram.h"

/* A parcel with its own bytes, which shrinks from the front as they go. */
struct run {
    struct run *next;
    struct parcel parcel;
    uint8_t count;   /* of datagrams put in */
    bool retried;    /* its first datagram has failed once */
    int16_t refusal; /* why the kernel would not cut it up */
    char bytes[];
};

struct udp {
    struct handle handle;
    struct operation poll;
    struct datagram_socket socket;
    struct endpoint local;
    struct endpoint peer; /* none unless connected */
    rota_lookup lookup;   /* of the peer; it holds the socket until it has ended */

    struct run *first; /* to send */
    struct run **last; /* the link to the final run, while there is one */
    size_t queued;
    struct udp *next_dirty;
    struct run *held; /* received, and overtaken by a pause */

    int64_t last_read;
    uint8_t lone_reads; /* left before a whole batch is next asked for */
    bool dirty;
    bool blocked; /* the kernel's buffer is full */
    bool owes_drain;
    bool paused;
    bool input_ended;
    bool wildcard;
    int error; /* yet to be reported */
    int status;
    size_t unsent;
    rota_timer linger;

    rota_udp_options options; /* with the defaults filled in */
    void *arg;
};

struct udp_state {
    struct udp *dirty; /* each is held until the flush */
    char *area;        /* that every socket receives into */
    bool area_busy;    /* a burst has come since the last trim */
};

extern HIDDEN struct kind rota__udp_kind;

/* socket.c */
void rota__udp_polled(rota_loop *loop, const struct completion *completion);
/* Closes it, and gives up whatever is queued. */
void rota__udp_end(rota_loop *loop, struct udp *udp, int status);
/* Polls for what the socket now needs. */
int rota__udp_set_events(rota_loop *loop, struct udp *udp);
/* The same, but a failure closes it. */
void rota__udp_update_poll(rota_loop *loop, struct udp *udp);
/* Tells on_error, in the pending phase. */
void rota__udp_report(rota_loop *loop, struct udp *udp, int error);
void rota__udp_address(const struct endpoint *endpoint, rota_address *address);

/* send.c */
/* Sends until the queue is empty or the kernel is full. */
void rota__udp_transmit(rota_loop *loop, struct udp *udp);
void rota__udp_flush_all(rota_loop *loop, void *state);
/* Returns how many datagrams they held. */
size_t rota__udp_free_runs(rota_loop *loop, struct run **runs);

/* receive.c */
void rota__udp_receive(rota_loop *loop, struct udp *udp, bool hung_up);
void rota__udp_deliver_held(rota_loop *loop, struct udp *udp);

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

/* Removes the first datagram, and returns its size. */
static inline uint32_t parcel_take(struct parcel *parcel)
{
    uint32_t size = SMALLER(parcel->size, parcel->segment);
    parcel->data += size;
    parcel->size -= size;
    return size;
}

/* A copy of `parcel` with room for `capacity` bytes in all; NULL when out of memory. */
static inline struct run *run_new(rota_loop *loop, const struct parcel *parcel, size_t capacity)
{
    struct run *run = loop_alloc(loop, sizeof *run + capacity);
    if (!run)
        return NULL;
    *run = (struct run){.parcel = *parcel, .count = 1};
    run->parcel.data = run->bytes;
    if (parcel->size)
        memcpy(run->bytes, parcel->data, parcel->size);
    return run;
}

#endif
