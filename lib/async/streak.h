/* Functions that pass messages or permits among themselves need no I/O, so they could keep a drain
 * going for ever, and no timer would fire. Their operations are therefore counted, and once those
 * of one drain have gone on for a slice, each function waits for the next turn. */
#ifndef ROTA_ASYNC_STREAK_H
#define ROTA_ASYNC_STREAK_H

#include "async/fibre.h"
#include "async/promise.h"

/* The clock is read once in this many operations. */
enum { STREAK_STRIDE = 32 };

/* Returns whether the streak has lasted too long. */
bool rota__streak_is_over(rota_loop *loop, struct promises *promises);

/* Begins such an operation. Returns NULL, with *refusal the promise to return instead, if there is
 * no memory or the calling function has a cancellation waiting for its next operation. */
static ALWAYS_INLINE struct promise *
streak_begin_operation(rota_loop *loop, const struct promised_calls *calls, rota_promise *refusal)
{
    struct promise *promise = operation_promise_new(loop, calls);
    if (UNLIKELY(!promise)) {
        *refusal = failed_promise(loop, promise_refusal(loop));
        return NULL;
    }
    struct promises *promises = promises_of(loop);
    if (!promises->running)
        return promise;
    struct promise *function = promises->running->promise;
    if (UNLIKELY(function->flags & PROMISE_CANCELLING)) {
        promise->flags |= PROMISE_HANDLED;
        *refusal = rota__promised_start(loop, promise, -ECANCELED, 0);
        return NULL;
    }
    if (UNLIKELY(promises->streak++ % STREAK_STRIDE == 0) && rota__streak_is_over(loop, promises))
        function->flags |= FUNCTION_HELD_BACK;
    return promise;
}

#endif
