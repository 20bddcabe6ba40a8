/* The inside of a channel.
 *
 * The queue has the messages, and the lines of senders and receivers that wait. Those are promises,
 * and a sender's message waits in its `value`. The program's handle names an end, which is one
 * loop's access to a queue. A local channel is an end with a queue of its own. A shared queue has a
 * lock, and an end for each attachment.
 *
 * Whoever makes progress possible does the waiter's part too, so nobody can overtake. The waiter
 * then has its outcome in its `value`. One of a shared queue moves to the `served` line of its end,
 * and is settled later on its own thread, without the lock.
 *
 * Receivers are told of the end a turn late, so that a message which is on its way back from a race
 * comes first.
 *
 * Each file calls only those after it: channel.c, channel_end.c, late_channels.c, shared_channel.c.
 */
#ifndef ROTA_ASYNC_CHANNEL_H
#define ROTA_ASYNC_CHANNEL_H

#include "async/messages.h"
#include "async/operation_promise.h"

struct channel_queue {
    struct messages messages; /* more than `capacity` only after loans have gone back */
    size_t capacity;
    struct list senders;
    struct list receivers;
    struct memory *memory;
    int end_error; /* what a receive gives once it is empty; 0 until it is closed */
};

struct rota_shared_channel {
    pthread_mutex_t lock;
    struct channel_queue queue;
    struct memory memory;
    atomic_size_t references;
};

struct channel_end {
    struct handle handle;
    rota_loop *loop;
    struct channel_queue *queue;
    rota_shared_channel *shared; /* NULL for a local channel */
    union {
        struct channel_queue own;
        struct {
            struct list waits;           /* its promises that are pending */
            struct list served;          /* under the queue's lock */
            struct list_node ready_node; /* under the lock of `ends` */
            struct channel_ends *ends;
        };
    };
};

struct own_wait {
    struct list_node node;
    struct promise *promise;
};

/* A loop's state. */
struct channel_ends {
    pthread_mutex_t lock; /* taken after a queue's */
    struct list ready;    /* the ends that have had waiters served by other threads */
};

extern HIDDEN struct kind rota__channel_kind;
/* A waiter's `id` is its end. */
extern HIDDEN const struct promised_calls rota__send_calls, rota__receive_calls;
extern HIDDEN const struct lender_calls rota__channel_lenders[2]; /* local, and shared */

/* channel_end.c */

/* Checks the loop. The caller gives the end its queue. */
int rota__channel_end_new(rota_loop *loop, struct channel_end **end);
/* For a promise that is about to wait at a shared queue. False if there is no memory. */
bool rota__channel_note_wait(struct channel_end *end, struct promise *waiter);
/* Messages that have gone back, or calls that were put off, may leave others waiting needlessly.
 * The queue is locked. */
void rota__channel_serve_waiters(struct channel_end *end);
/* In the pending phase, serves whoever is waiting needlessly, and tells receivers of the end. */
void rota__channel_catch_up_soon(struct channel_end *end);
/* Gives a waiter that is in no line the outcome that it was served. */
void rota__channel_tell(struct channel_end *end, struct promise *waiter);
/* Lets go of the lock, and tells the end's own waiters that have been served. */
void rota__channel_unlock(struct channel_end *end);
/* Fails the senders. `end_error` is for receivers, once the messages have run out. */
void rota__channel_stop_sends(struct channel_end *end, int end_error);
/* Ends the waits that were made through this end, and closes its handle. */
void rota__channel_end_close(struct channel_end *end);

/* late_channels.c */

/* For a shared end whose loop is being freed. */
void rota__channel_remember(const struct channel_end *end);
/* The channel that had this id, or NULL. The loop has promises. */
rota_shared_channel *rota__channel_recall(const rota_loop *loop, uint64_t id);

/* shared_channel.c */

/* Has the thread of the waiter's end tell it, unless that end is `own`. The queue is locked. */
void rota__channel_post(const struct channel_end *own, struct promise *waiter);

static inline struct channel_end *find_end(rota_channel handle)
{
    return handle_find(handle.loop, &rota__channel_kind, handle.id);
}

static inline struct channel_end *end_of(const struct promise *waiter)
{
    return (struct channel_end *)(uintptr_t)waiter->operation.id;
}

static inline struct lender lender_of(const struct channel_end *end)
{
    return (struct lender){&rota__channel_lenders[end->shared != NULL], handle_id(&end->handle)};
}

static ALWAYS_INLINE struct channel_queue *channel_lock(struct channel_end *end)
{
    if (UNLIKELY(end->shared))
        pthread_mutex_lock(&end->shared->lock);
    return end->queue;
}

static ALWAYS_INLINE void channel_unlock(struct channel_end *end)
{
    if (UNLIKELY(end->shared))
        rota__channel_unlock(end);
}

static ALWAYS_INLINE void tell_success(struct channel_end *end, struct promise *waiter,
                                       bool is_sender)
{
    if (is_sender) {
        value_set_plain(&waiter->value, 0);
        operation_settle(end->loop, waiter, 0);
    } else {
        waiter->lender = lender_of(end);
        operation_settle(end->loop, waiter, PROMISE_LENT | PROMISE_HANDLED);
    }
}

/* The waiter's message has been taken, or it has been given one. */
static ALWAYS_INLINE void serve(struct channel_end *own, struct promise *waiter, bool is_sender)
{
    if (UNLIKELY(own->shared)) {
        waiter->operation.status = 0;
        rota__channel_post(own, waiter);
    } else {
        tell_success(own, waiter, is_sender);
    }
}

/* These two have the lock, and return 0, -EAGAIN if the caller must wait, or another error. */

static ALWAYS_INLINE int channel_give(struct channel_end *end, const rota_value *message)
{
    struct channel_queue *queue = end->queue;
    if (UNLIKELY(queue->end_error))
        return -EPIPE;
    if (queue->senders.first)
        return -EAGAIN;
    if (queue->receivers.first && LIKELY(queue->messages.count == 0)) {
        struct promise *receiver = line_take_first(&queue->receivers);
        value_move(&receiver->value, message);
        serve(end, receiver, false);
        return 0;
    }
    if (queue->messages.count >= queue->capacity)
        return -EAGAIN;
    if (!messages_make_room(&queue->messages, queue->memory))
        return -ENOMEM;
    value_move(messages_add_last(&queue->messages), message);
    return 0;
}

static ALWAYS_INLINE int channel_take(struct channel_end *end, rota_value *message)
{
    struct channel_queue *queue = end->queue;
    if (queue->messages.count > 0) {
        *message = *messages_take_first(&queue->messages);
        if (!queue->senders.first || queue->messages.count >= queue->capacity) {
            messages_tidy(&queue->messages, queue->memory);
            return 0;
        }
        message = messages_add_last(&queue->messages);
    } else if (!queue->senders.first) {
        return queue->end_error ? queue->end_error : -EAGAIN;
    }
    struct promise *sender = line_take_first(&queue->senders);
    *message = sender->value;
    serve(end, sender, true);
    return 0;
}

#endif
