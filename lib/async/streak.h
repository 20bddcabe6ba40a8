/* Functions that pass messages or permits among themselves need no I/O, so they could keep a drain
 * going for ever, and no timer would fire. Their operations are therefore counted, and once those
 * of one drain have gone on for a slice, each function waits for the next turn.
 *
 * Awaiting such an operation takes no microtask step if it did not have to wait. A sender can then
 * fill a channel and a receiver empty it, instead of switching stacks for each message. */
#ifndef ROTA_ASYNC_STREAK_H
#define ROTA_ASYNC_STREAK_H

#include "async/fibre.h"
#include "async/operation_promise.h"

/* The clock is read once in this many operations. */
enum { STREAK_STRIDE = 64 };

/* A clock that is not real may stand still, so a streak also ends at this length. */
enum { LONGEST_STREAK = 1 << 16 };

/* Holds the running function back if the streak has lasted too long. */
void rota__streak_check(rota_loop *loop, struct promises *promises);

/* The operations may be those of a function's helpers and handlers, so any await heeds this. */
static inline bool streak_is_over(const struct promises *promises)
{
    return UNLIKELY(promises->streak >= LONGEST_STREAK);
}

/* Begins such an operation. NULL if there is no memory. */
static ALWAYS_INLINE struct promise *streak_begin_operation(rota_loop *loop,
                                                            struct promises *promises)
{
    if (UNLIKELY(promises->streak++ % STREAK_STRIDE == 0))
        rota__streak_check(loop, promises);
    return promise_new_in(loop, promises, PROMISE_OWNED | PROMISE_OPERATION);
}

#endif
