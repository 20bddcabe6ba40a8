/* A post queue carries posts and messages from any thread to one loop. The program knows it as a
 * rota_sender.
 *
 * Senders fill one batch while the loop runs through another, and the two are swapped under a lock.
 * A post thus costs one atomic exchange, and a batch costs one notice in the loop's inbox.
 *
 * The queue has two owners, the loop and the senders together, and may outlive either. So its
 * memory comes from malloc: a loop's allocator is for that loop's thread and lifetime only.
 */
#ifndef ROTA_THREAD_POST_QUEUE_H
#define ROTA_THREAD_POST_QUEUE_H

#include "thread/inbox.h"

#include <stdlib.h>

/* These run on the loop's thread, and use CALL_BACK to reach the program. */
struct message_reader {
    void (*message)(rota_loop *loop, void *message, void *arg);
    /* The queue has ended, and everything that was sent has been delivered. */
    void (*end)(rota_loop *loop, void *arg);
    /* The loop is being freed, and this message was never delivered. */
    void (*discard)(void *message, void *arg);
};

/* A call without a function is a message. */
struct post_batch {
    struct call *calls;
    size_t count;
    size_t capacity;
};

struct rota_sender {
    /* Only the loop's thread uses these, apart from adding `notice` to the inbox. */
    struct notice notice;
    rota_loop *loop; /* NULL once the queue is detached, or the loop is freed */
    uint64_t receiver_id;
    const struct message_reader *reader;
    void *arg;
    struct post_batch running;
    size_t next;    /* the first call of `running` that has not been run */
    bool had_burst; /* since the last trim */

    char padding_before_lock[CACHE_LINE];
    atomic_bool locked; /* guards the next four */
    bool notified;      /* the loop will look at `incoming` without a further notice */
    int refusal;        /* 0, or the error that every post now gets */
    struct inbox *inbox;
    struct post_batch incoming;
    unsigned epoch;
    atomic_size_t senders;
    atomic_uint owners;
    char padding_after[CACHE_LINE];
};

/* For the loop's thread. */

/* The result is a sender like any other. Without a reader it carries only posts. */
int rota__post_queue_new(rota_loop *loop, const struct message_reader *reader, void *arg,
                         rota_sender **result);
/* Ends the loop's ownership of a queue that has a reader. Call it either before the queue is used,
 * or once the reader's `end` has been called. The sender must still be released. */
void rota__post_queue_detach(rota_sender *queue);

/* For any thread that holds a reference. */

/* Fails with -EPIPE once the queue has ended, and otherwise as rota_post() does. */
int rota__post_queue_send(rota_sender *queue, void *message);
/* Refuses further posts, as releasing the last reference does. Ending twice is harmless. */
void rota__post_queue_end(rota_sender *queue);
/* Stops the loop that the queue leads to, unless that is gone. */
void rota__post_queue_stop_loop(rota_sender *queue);

/* For post_send.c and post_receive.c. */

/* Whether it was made before a fork, and this is the child. */
static inline bool post_queue_is_inherited(const rota_sender *queue)
{
    return UNLIKELY(queue->epoch != rota__epoch);
}

/* The lock is a flag because releasing a mutex would cost a second atomic operation. It is held for
 * a few instructions, except while a batch grows. If its holder is preempted, a thread that waits
 * for it soon yields, and then sleeps. */
static inline bool post_queue_try_lock(rota_sender *queue)
{
    return !atomic_exchange_explicit(&queue->locked, true, memory_order_acquire);
}

static inline void post_queue_lock(rota_sender *queue)
{
    for (unsigned attempt = 0; !post_queue_try_lock(queue);) {
        do
            rota__back_off(attempt++);
        while (atomic_load_explicit(&queue->locked, memory_order_relaxed));
    }
}

static inline void post_queue_unlock(rota_sender *queue)
{
    ASSERT(atomic_load_explicit(&queue->locked, memory_order_relaxed));
    atomic_store_explicit(&queue->locked, false, memory_order_release);
}

/* The loop calls this once, and so does the last sender. */
static inline void post_queue_disown(rota_sender *queue)
{
    unsigned owners = queue->owners--;
    ASSERT(owners == 1 || owners == 2);
    if (owners == 1) {
        ASSERT(!queue->loop && !queue->running.calls && !queue->incoming.calls);
        free(queue);
    }
}

#endif
