/* The senders' side of a post queue. Any thread may call these functions. */
#include "core/loop.h"
#include "thread/post_queue.h"

#include <sched.h>

enum { FIRST_CAPACITY = 16, FAR_AHEAD = 65536, MOST_YIELDS = 4 };

/* Returns the loop's inbox, which lasts until the caller decrements its `users`; or NULL if the
 * loop is gone. */
static struct inbox *unlock_and_use_inbox(rota_sender *queue)
{
    struct inbox *inbox = queue->inbox;
    if (inbox)
        inbox->users++;
    post_queue_unlock(queue);
    return inbox;
}

static void unlock_and_notify(rota_sender *queue)
{
    if (queue->notified) {
        post_queue_unlock(queue);
        return;
    }
    queue->notified = true;
    struct inbox *inbox = unlock_and_use_inbox(queue);
    if (inbox) {
        rota__inbox_add(inbox, &queue->notice);
        inbox->users--;
    }
}

static bool make_room(struct post_batch *batch)
{
    if (batch->count < batch->capacity)
        return true;
    size_t capacity = batch->capacity ? 2 * batch->capacity : FIRST_CAPACITY;
    struct call *calls = realloc(batch->calls, capacity * sizeof *calls);
    if (calls)
        *batch = (struct post_batch){calls, batch->count, capacity};
    return calls != NULL;
}

/* Needs the lock. Once posts are refused, the loop may free the batch without taking the lock. */
static bool is_far_ahead(const rota_sender *queue)
{
    const struct post_batch *batch = &queue->incoming;
    return !queue->refusal && batch->count >= LARGER(batch->capacity, FAR_AHEAD);
}

/* A loop that is far behind may be waiting for this very core. Letting it catch up costs less than
 * growing the batch: without this, a post of post/threads/3 in rota-micro takes 8 ns instead
 * of 5.5. Needs the lock. */
static void yield_before_growing(rota_sender *queue)
{
    for (int i = 0; i < MOST_YIELDS && is_far_ahead(queue); i++) {
        post_queue_unlock(queue);
        sched_yield();
        post_queue_lock(queue);
    }
}

/* Needs the lock. */
static inline void append(rota_sender *queue, struct call call)
{
    struct post_batch *batch = &queue->incoming;
    ASSERT(!queue->refusal && batch->count < batch->capacity);
    batch->calls[batch->count++] = call;
}

static NEVER_INLINE int push_slowly(rota_sender *queue, struct call call, bool held)
{
    if (!held)
        post_queue_lock(queue);
    yield_before_growing(queue);
    int error = queue->refusal;
    if (!error && !make_room(&queue->incoming))
        error = -ENOMEM;
    if (error) {
        post_queue_unlock(queue);
        return error;
    }
    append(queue, call);
    unlock_and_notify(queue);
    return 0;
}

/* The usual case makes no call, and so saves no registers. With push_slowly() alone, a post of
 * post/self/1000 takes 106 instructions instead of 74. */
static inline int push(rota_sender *queue, struct call call)
{
    if (post_queue_is_inherited(queue))
        return -ECHILD;
    struct post_batch *batch = &queue->incoming;
    bool held = post_queue_try_lock(queue);
    if (UNLIKELY(!held || !queue->notified || queue->refusal || batch->count == batch->capacity))
        return push_slowly(queue, call, held);
    append(queue, call);
    post_queue_unlock(queue);
    return 0;
}

int rota__post_queue_send(rota_sender *queue, void *message)
{
    return push(queue, (struct call){NULL, message});
}

void rota__post_queue_end(rota_sender *queue)
{
    if (post_queue_is_inherited(queue))
        return;
    post_queue_lock(queue);
    if (!queue->refusal)
        queue->refusal = -EPIPE;
    unlock_and_notify(queue);
}

void rota__post_queue_stop_loop(rota_sender *queue)
{
    if (post_queue_is_inherited(queue))
        return;
    post_queue_lock(queue);
    struct inbox *inbox = unlock_and_use_inbox(queue);
    if (inbox) {
        rota_loop_stop(inbox->loop);
        inbox->users--;
    }
}

rota_sender *rota_sender_retain(rota_sender *sender)
{
    if (sender)
        sender->senders++;
    return sender;
}

void rota_sender_release(rota_sender *sender)
{
    if (!sender || --sender->senders != 0)
        return;
    rota__post_queue_end(sender);
    post_queue_disown(sender);
}

int rota_post(rota_sender *sender, rota_fn *fn, void *arg)
{
    return LIKELY(sender && fn) ? push(sender, (struct call){fn, arg}) : -EINVAL;
}
