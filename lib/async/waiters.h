/* A queue of promises that wait for something, and can be cancelled while they do. */
#ifndef ROTA_ASYNC_WAITERS_H
#define ROTA_ASYNC_WAITERS_H

#include "async/promised.h"

/* It must not move while a promise is in it. All zero is empty. */
struct waiters {
    struct list entries;
};

struct wait_entry {
    struct list_node node;
    struct waiters *queue;
    struct promise *promise;
};

/* Returns a new promise, which waits at the back. */
rota_promise rota__waiters_join(rota_loop *loop, struct waiters *queue);
/* The queue must not be empty. */
void rota__waiters_finish_first(rota_loop *loop, struct waiters *queue, rota_value value);
void rota__waiters_finish_all(rota_loop *loop, struct waiters *queue, int status);

static inline void waiters_init(struct waiters *queue)
{
    *queue = (struct waiters){0};
}

/* NULL if the queue is empty. */
static inline struct promise *waiters_first(const struct waiters *queue)
{
    const struct wait_entry *entry = LIST_OBJECT(queue->entries.first, struct wait_entry, node);
    return entry ? entry->promise : NULL;
}

#endif
