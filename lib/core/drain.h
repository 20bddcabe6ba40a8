/* Ticks and microtasks. */
#ifndef ROTA_CORE_DRAIN_H
#define ROTA_CORE_DRAIN_H

#include "core/loop.h"

/* Runs all ticks, then all microtasks, until both queues are empty. */
void rota__drain(rota_loop *loop);
/* Empties both queues without running them, for a loop that is being freed. */
void rota__drain_drop(rota_loop *loop);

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
