/* A queue of promises that wait for something, and can be cancelled while they do. */
#ifndef ROTA_ASYNC_WAITERS_H
#define ROTA_ASYNC_WAITERS_H

#include "async/promised.h"

/* It must not move while a promise is in it. All zero is empty. */
struct waiters {
    struct list line;
};

/* Returns a new promise, which waits at the back. Its `cancel` is rota__waiters_cancel(), or calls
 * that, and is given `id`. */
rota_promise rota__waiters_join(rota_loop *loop, struct waiters *queue,
                                const struct promised_calls *calls, uint64_t id);
void rota__waiters_cancel(rota_loop *loop, struct promise *promise, uint64_t id);
/* The queue must not be empty. The caller finishes the promise. */
struct promise *rota__waiters_take_first(struct waiters *queue);
void rota__waiters_move_all(struct waiters *from, struct waiters *to);
void rota__waiters_finish_all(rota_loop *loop, struct waiters *queue, int status);

static inline bool anyone_waits(const struct waiters *queue)
{
    return queue->line.first != NULL;
}

#endif
