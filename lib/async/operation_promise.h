/* The inside of promised.h, for operations that are too cheap to afford its calls. */
#ifndef ROTA_ASYNC_OPERATION_PROMISE_H
#define ROTA_ASYNC_OPERATION_PROMISE_H

#include "async/promise.h"

static ALWAYS_INLINE struct promise *operation_promise_new(rota_loop *loop,
                                                           const struct promised_calls *calls)
{
    uint32_t quiet = calls->fails_quietly ? PROMISE_HANDLED : 0;
    struct promise *promise = promise_new(loop, PROMISE_OWNED | PROMISE_OPERATION | quiet);
    if (LIKELY(promise))
        promise->operation.calls = calls;
    return promise;
}

/* A line is a list of operations that wait their turn. */
static inline void line_join(struct list *line, struct promise *promise)
{
    promise->operation.line = line;
    list_append(line, &promise->line_node);
}

static inline void line_leave(struct promise *promise)
{
    list_remove(promise->operation.line, &promise->line_node);
}

/* NULL if it is empty. */
static inline struct promise *line_take_first(struct list *line)
{
    return LIST_OBJECT(list_take_first(line), struct promise, line_node);
}

/* Settles an operation with its `value`. Usually one function awaits it, which takes no call. */
static ALWAYS_INLINE void operation_settle(rota_loop *loop, struct promise *promise, uint32_t flags)
{
    ASSERT(promise->flags & PROMISE_OPERATION);
    struct promise *reaction = promise_first_reaction(promise);
    promise->flags = (promise->flags & ~(uint32_t)PROMISE_OPERATION) | flags;
    if (UNLIKELY(!reaction || !ring_node_is_alone(&reaction->reaction_node) || promise->holds)) {
        rota__promise_settle(loop, promise);
        return;
    }
    promise->flags |= PROMISE_SETTLED;
    promise_remove_reaction(promise, reaction);
    promise_deliver(loop, promise, reaction, true);
}

#endif
