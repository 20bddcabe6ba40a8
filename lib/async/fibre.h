/* The pool of guarded stacks on which async functions run. */
#ifndef ROTA_ASYNC_FIBRE_H
#define ROTA_ASYNC_FIBRE_H

#include "async/context.h"
#include "core/loop.h"

/* It lives at the top of its own stack. */
struct fibre {
    rota_loop *loop;
    struct promise *promise; /* of its function; NULL when it has none */
    rota_async_fn *fn;
    void *arg;
    bool returned;
    bool in_drain; /* it was entered by a microtask */
    struct fibre *next_idle;
    void *mapping;
    size_t mapped;
    struct context context;
};

/* `main` is where a new fibre begins. Entered without a promise, it must leave for good. */
int rota__fibre_take(rota_loop *loop, void (*main)(struct context *context), struct fibre **fibre);
void rota__fibre_give_back(struct fibre *fibre);

#endif
