/* Promises that wait in line for something, and can be cancelled while they do. */
#ifndef ROTA_ASYNC_WAITERS_H
#define ROTA_ASYNC_WAITERS_H

#include "async/promised.h"

/* A ring, whose head is a waiter with no promise. */
struct waiter {
    struct waiter *next;
    struct waiter *previous;
    struct promise *promise;
};

rota_promise rota__waiters_join(rota_loop *loop, struct waiter *line);
/* The line must not be empty. */
void rota__waiters_finish_first(rota_loop *loop, struct waiter *line, rota_value value);
void rota__waiters_finish_all(rota_loop *loop, struct waiter *line, int status);

static inline void waiters_init(struct waiter *line)
{
    *line = (struct waiter){line, line, NULL};
}

/* NULL if the line is empty. */
static inline struct promise *waiters_first(const struct waiter *line)
{
    return line->next->promise;
}

#endif
