/* Ticks and microtasks. */
#ifndef ROTA_CORE_DRAIN_H
#define ROTA_CORE_DRAIN_H

#include "core/loop.h"

/* Runs all ticks, then all microtasks, until both queues are empty. */
void rota__drain(rota_loop *loop);
/* The loop is being freed: what is queued will not run. */
void rota__drain_drop(rota_loop *loop);

/* A call that was pushed into reserved room counts twice, so the sum can pass the capacity. */
static inline bool drain_has_room(const struct queue *queue)
{
    return LIKELY(queue->tail - queue->head + queue->reserved < queue->capacity);
}

static inline bool drain_is_due(const rota_loop *loop)
{
    return !queue_is_empty(&loop->ticks) || !queue_is_empty(&loop->microtasks) || loop->after_drain;
}

static inline void drain(rota_loop *loop)
{
    if (drain_is_due(loop))
        rota__drain(loop);
}

#endif
