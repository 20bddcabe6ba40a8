/* Calls that wait in order, keep the loop alive, and can be cancelled by id. */
#ifndef ROTA_CORE_REQUESTS_H
#define ROTA_CORE_REQUESTS_H

#include "core/loop.h"

/* An id is a position in the queue, plus one. The first call in the queue is never a cancelled one,
 * so the queue is empty exactly when nothing waits. */

/* `id` is stored on success. */
static inline int request_add(rota_loop *loop, struct queue *queue, struct call call, uint64_t *id)
{
    if (!queue_make_room(queue, &loop->memory))
        return -ENOMEM;
    queue_push(queue, call.fn, call.arg);
    loop->alive++;
    *id = queue->tail;
    return 0;
}

static inline void skip_cancelled_requests(struct queue *queue)
{
    while (!queue_is_empty(queue) && UNLIKELY(!queue_at(queue, queue->head)->fn))
        queue->head++;
}

/* Returns the call, whose `fn` is NULL if the id is stale. */
static inline struct call request_remove(rota_loop *loop, struct queue *queue, uint64_t id)
{
    if (id <= queue->head || id > queue->tail)
        return (struct call){0};
    struct call call = *queue_at(queue, id - 1);
    queue_at(queue, id - 1)->fn = NULL;
    ASSERT_IF(call.fn, loop->alive > 0);
    loop->alive -= call.fn != NULL;
    skip_cancelled_requests(queue);
    return call;
}

/* The queue must not be empty. */
static inline struct call request_take_first(rota_loop *loop, struct queue *queue)
{
    struct call call = queue_pop(queue);
    ASSERT(call.fn && loop->alive > 0);
    loop->alive--;
    skip_cancelled_requests(queue);
    return call;
}

#endif
