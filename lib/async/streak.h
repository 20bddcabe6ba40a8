/* Functions that pass messages or permits among themselves need no I/O, so they could keep a drain
 * going for ever, and no timer would fire. Their operations are therefore counted, and once those
 * of one drain have gone on for a slice, each function waits for the next turn.
 *
 * Awaiting such an operation takes no microtask step if it did not have to wait. A sender can then
 * fill a channel and a receiver empty it, instead of switching stacks for each message. */
#ifndef ROTA_ASYNC_STREAK_H
#define ROTA_ASYNC_STREAK_H

#include "async/fibre.h"
#include "async/promise.h"

/* The clock is read once in this many operations. */
enum { STREAK_STRIDE = 64 };

/* Holds the running function back if the streak has lasted too long. */
void rota__streak_check(rota_loop *loop, struct promises *promises);
rota_promise rota__streak_refusal(rota_loop *loop);

/* Begins such an operation. NULL if there is no memory, or if the calling function has a
 * cancellation waiting for its next operation; rota__streak_refusal() then has the promise. */
static ALWAYS_INLINE struct promise *streak_begin_operation(rota_loop *loop,
                                                            struct promises *promises)
{
    if (LIKELY(promises->running)) {
        struct promise *function = promises->running->promise;
        if (UNLIKELY(function->flags & PROMISE_CANCELLING))
            return NULL;
        if (UNLIKELY(promises->streak++ % STREAK_STRIDE == 0))
            rota__streak_check(loop, promises);
    }
    const uint32_t flags = PROMISE_OWNED | PROMISE_OPERATION;
    return LIKELY(promises->spares.first) ? spare_take(promises, flags)
                                          : rota__promise_allocate(loop, flags);
}

#endif
