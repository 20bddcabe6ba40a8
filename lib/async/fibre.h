/* Fibres: the guarded stacks on which async functions run. Idle ones are kept for reuse. */
#ifndef ROTA_ASYNC_FIBRE_H
#define ROTA_ASYNC_FIBRE_H

#include "async/context.h"
#include "core/loop.h"

/* This struct is stored at the top of the stack that it describes. */
struct fibre {
    rota_loop *loop;
    struct promise *promise; /* of its function; NULL when it has none */
    rota_async_fn *fn;
    void *arg;
    bool returned;
    bool in_drain; /* it was entered by a microtask */
    struct lifo_node idle_node;
    struct arena *arena;
    size_t stack_size; /* the pool's, when the fibre was made */
    struct context context;
};

/* A new fibre begins in `main`. When `main` is entered and finds no promise, the fibre is being
 * destroyed, and it must call context_leave() with `for_good`. */
int rota__fibre_take(rota_loop *loop, void (*main)(struct context *context), struct fibre **fibre);
void rota__fibre_give_back(struct fibre *fibre);

#endif
