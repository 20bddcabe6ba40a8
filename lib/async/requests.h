/* Calls that wait in order, keep the loop alive, and can be cancelled by id. */
#ifndef ROTA_ASYNC_REQUESTS_H
#define ROTA_ASYNC_REQUESTS_H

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

/* Its `fn` is NULL if the id is stale. */
static inline struct call request_remove(rota_loop *loop, struct queue *queue, uint64_t id)
{
    if (id <= queue->head || id > queue->tail)
        return (struct call){0};
    struct call call = *queue_at(queue, id - 1);
    queue_at(queue, id - 1)->fn = NULL;
    loop->alive -= call.fn != NULL;
    while (!queue_is_empty(queue) && !queue_at(queue, queue->head)->fn)
        queue->head++;
    return call;
}

static inline struct call request_take_first(rota_loop *loop, struct queue *queue)
{
    return request_remove(loop, queue, queue->head + 1);
}

#endif
