/* The io_uring backend. It needs Linux 6.1, where the kernel does its part only when asked.
 *
 * Submitting and cancelling just note what is wanted of an operation. Requests are written at the
 * next wait or flush, by the loop's thread, which lets another thread set the loop up, and means
 * that no request is left naming a descriptor that has since been closed.
 */
#ifndef ROTA_BACKENDS_URING_RING_H
#define ROTA_BACKENDS_URING_RING_H

#include "backends/attempt.h"
#include "backends/readiness.h"
#include "backends/uring/buffers.h"
#include "base/compiler.h"

enum {
    MESSAGES = 64,
    VECTORS = 4 * MAX_SPANS_PER_SEND,
    /* In place of an operation's address. */
    IGNORED_TAG = 0,
    WAKE_TAG = 1,
    SET_TAG = 2,
    /* A multishot receive goes on until its socket is empty, before its owner can stop it. So it is
     * made to end after this much, where the kernel has that limit. At a quarter of this, new
     * connections that echo 1 MiB messages took 60% more CPU time. */
    RECEIVE_CAP = 1024 * 1024,
};

enum cap_support { CAP_UNTRIED, CAP_WORKS, CAP_REFUSED };

/* An operation's state. */
enum {
    WANTED = 1,      /* its owner has submitted it, and has not cancelled it */
    LISTED = 2,      /* it is in one of the queues */
    ARMED = 4,       /* the kernel has a request for it */
    AS_POLL = 8,     /* that request is a poll */
    OUTDATED = 16,   /* that request should be cancelled */
    CANCELLING = 32, /* the cancellation has been sent */
    /* A poll reports a peer's half-close even when not asked to, so waiting to write to such a peer
     * takes an edge-triggered one. */
    EDGE = 64,
    CAPPED = 128,     /* the kernel's receive was given RECEIVE_CAP */
    CREDIT_SHIFT = 8, /* its credit takes the next seven bits */
    /* It has moved to the set, and the only other bit that is the ring's says that it has had a
     * large read lately. */
    IN_SET = 0x8000,
    READ_MUCH = 0x4000,
};

_Static_assert((IN_SET | READ_MUCH) == OUTER_STATE, "the set leaves these bits alone");

/* An operation earns credit by being ready, and with FULL_CREDIT it may move to the set.
 *
 * A receive earns it only by a large read, if it could use the ring's buffers, and pays 1 for each
 * short one. While it has any, it polls and reads into the receive buffer, which is larger and
 * stays in the cache. */
enum {
    EVENT_CREDIT = 16, /* eight events repay the calls that join and leave the set */
    BULK_CREDIT = 32,  /* for a read that fills a ring buffer */
    FULL_CREDIT = 127,
};

/* Where events queue in the kernel. A wake-up goes through both. */
enum { RING_QUEUE = 1, SET_QUEUE = 2 };

/* See set.h. */
struct set {
    struct backend *backend; /* NULL until it is needed */
    unsigned members;
    bool armed; /* the ring has a poll for it, or that poll's completion */
    bool has_batch;
    bool pays;
    int gain;             /* what it would lately have saved, in events; this decides `pays` */
    unsigned empty_looks; /* waits in a row that found nothing in it, and did not sleep */
    unsigned short_reads;
};

struct uring {
    struct backend base;
    struct io_uring ring;
    struct buffer_ring buffers;
    int wake_fd;
    int host_fd; /* see host.c; -1 until it is asked for */
    int error;   /* the ring has refused this thread */
    enum cap_support cap_support;
    bool enabled;
    bool wake_armed;
    bool grown; /* the buffer ring has grown in this batch */
    int lent;   /* the id of the buffer that the last completion points to, or -1 */
    unsigned batch_left;
    unsigned requests;    /* how many operations are ARMED */
    unsigned ready_count; /* polls that fired in the latest batch, and events from the set */
    unsigned behind;      /* the queues that left events, and have yet to pass a wake-up */
    struct set set;
    /* A multishot accept would take a whole backlog in one call, which can last 20 ms. So the ring
     * takes the first connection, or only polls for it, and the rest are accepted one at a time. */
    bool can_accept;
    struct operation *accepting;
    unsigned accepts_left;
    unsigned wait_flags;
    struct fifo changes;
    struct fifo polls; /* armed only by a wait, so that they report the present */
    struct fifo ended; /* to be given their last completion */
    /* What unsubmitted sends point to. */
    unsigned messages_used;
    unsigned vectors_used;
    struct msghdr messages[MESSAGES];
    struct iovec vectors[VECTORS];
    struct receive_room receive_room;
};

/* Submits, and with flags, collects. */
void rota__uring_enter(struct uring *self, unsigned flags, int64_t deadline);
/* Brings the kernel into line with what is wanted of each operation in the list. */
void rota__uring_apply(struct uring *self, struct fifo *list);
void rota__uring_arm_wake(struct uring *self);
void rota__uring_arm_set(struct uring *self);
void rota__uring_prepare_file(struct io_uring_sqe *sqe, struct operation *operation);

/* The backend's calls that are not in ring.c. */
int rota__uring_open_file_fence(struct backend *backend);
int rota__uring_host_fd(struct backend *backend);
int rota__uring_submit(struct backend *backend, struct operation *operation);
bool rota__uring_cancel(struct backend *backend, struct operation *operation);
void rota__uring_flush(struct backend *backend);
int rota__uring_wait(struct backend *backend, int64_t deadline);
bool rota__uring_next(struct backend *backend, struct completion *completion);

static inline struct uring *uring_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct uring, base);
}

static inline bool has_host(const struct uring *self)
{
    return self->host_fd >= 0;
}

static inline void enqueue_operation(struct fifo *list, struct operation *operation)
{
    if (operation->state & LISTED)
        return;
    operation->state |= LISTED;
    fifo_append(list, &operation->fifo_node);
}

static inline struct operation *dequeue_operation(struct fifo *list)
{
    struct operation *operation = LIST_OBJECT(fifo_take_first(list), struct operation, fifo_node);
    if (operation) {
        ASSERT(operation->state & LISTED);
        operation->state &= (uint16_t)~LISTED;
    }
    return operation;
}

static inline struct operation *operation_of(const struct io_uring_cqe *cqe)
{
    return cqe->user_data > SET_TAG ? io_uring_cqe_get_data(cqe) : NULL;
}

static inline int credit_of(const struct operation *operation)
{
    return operation->state >> CREDIT_SHIFT;
}

static inline void set_credit(struct operation *operation, int credit)
{
    operation->state = (uint16_t)((operation->state & ((1 << CREDIT_SHIFT) - 1)) |
                                  SMALLER(credit, FULL_CREDIT) << CREDIT_SHIFT);
}

/* Has the operation earn its way to the set from the start. */
static inline void limit_credit(struct operation *operation)
{
    set_credit(operation, SMALLER(credit_of(operation), BULK_CREDIT));
}

static inline bool is_repeating(const struct operation *operation)
{
    return operation->type != OPERATION_SEND && operation->type != OPERATION_FILE;
}

static inline bool may_use_buffers(const struct operation *receive)
{
    return !(receive->flags & (OPERATION_ANY_DESCRIPTOR | OPERATION_PASSES_FDS));
}

static inline bool uses_poll(const struct operation *operation)
{
    if (operation->type != OPERATION_RECEIVE)
        return operation->type == OPERATION_POLL || operation->type == OPERATION_ACCEPT;
    return credit_of(operation) || !may_use_buffers(operation);
}

static inline void enqueue_to_arm(struct uring *self, struct operation *operation)
{
    enqueue_operation(uses_poll(operation) ? &self->polls : &self->changes, operation);
}

/* Whether no operation is in the ring, or on its way in or out. */
static inline bool ring_is_idle(const struct uring *self)
{
    return !self->requests && !self->changes.first && !self->polls.first && !self->ended.first;
}

static inline bool holds_every_buffer(const struct uring *self)
{
    return io_uring_cq_ready(&self->ring) == 0 && !io_uring_cq_has_overflow(&self->ring);
}

static inline void pass_wake(struct uring *self, unsigned queue)
{
    self->behind &= ~queue;
    self->base.passed_wake |= !self->behind;
}

static inline void outdate(struct uring *self, struct operation *operation)
{
    if (operation->state & ARMED)
        operation->state |= OUTDATED;
    enqueue_operation(&self->changes, operation);
}

#endif
