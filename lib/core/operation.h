/* Backend operations, on behalf of a handle. */
#ifndef ROTA_CORE_OPERATION_H
#define ROTA_CORE_OPERATION_H

#include "core/handle.h"

/* Starts an operation; or keeps it going, with a poll's present events. Returns OPERATION_STARTED,
 * or the result of an operation that is over already and will not complete.
 *
 * A started operation holds `owner`, so its `complete` function ends with operation_done(). */
int rota__operation_start(rota_loop *loop, struct operation *operation, struct handle *owner);
/* Harmless if it is not running. What the kernel had already taken in may still arrive. */
void rota__operation_stop(rota_loop *loop, struct operation *operation, struct handle *owner);
/* For a receive that is not active, or a poll that stands in for one: takes up to `limit` bytes,
 * and unless there are none yet, completes the operation with them as a backend would have. That
 * completion is never the last. */
void rota__operation_receive_now(rota_loop *loop, struct operation *operation, size_t limit);
/* Delivers the batch that the backend has collected. */
void rota__run_completions(rota_loop *loop);

static inline bool operation_is_active(const struct operation *operation)
{
    return operation->flags & OPERATION_ACTIVE;
}

static inline bool operation_is_wanted(const struct operation *operation)
{
    return (operation->flags & (OPERATION_ACTIVE | OPERATION_CANCELLED)) == OPERATION_ACTIVE;
}

static inline void operation_done(rota_loop *loop, const struct completion *completion,
                                  struct handle *owner)
{
    if (completion->last)
        rota__handle_release(loop, owner);
}

#endif
