/* Getting a loop's attention from another thread or a signal handler, with no system call unless it
 * is asleep. One atomic word holds everything, so no wake-up can slip between two reads. */
#ifndef ROTA_CORE_WAKE_H
#define ROTA_CORE_WAKE_H

#include "core/loop.h"

/* The bits of loop->wake_state. */
enum {
    WAKE_STOP = 1,      /* rota_loop_stop() was called */
    WAKE_PARTS = 2,     /* rota__loop_wake() was called */
    WAKE_ASLEEP = 4,    /* the loop may be blocked in the backend */
    WAKE_ONE_WAKER = 8, /* the bits from here up count threads that are inside the backend's wake */
};

/* Has each part's `woken` run soon. The loop must not have been freed when this begins. */
void rota__loop_wake(rota_loop *loop);
/* Returns once no other thread is inside the backend's wake, so that the backend can be closed. */
void rota__wait_for_wakers(rota_loop *loop);

static inline bool wake_flag_is_set(rota_loop *loop, unsigned flags)
{
    return atomic_load_explicit(&loop->wake_state, memory_order_acquire) & flags;
}

/* Clears the flag, and returns whether it was set. */
static inline bool wake_flag_take(rota_loop *loop, unsigned flag)
{
    return wake_flag_is_set(loop, flag) && atomic_fetch_and(&loop->wake_state, ~flag) & flag;
}

/* Sets WAKE_ASLEEP, which the caller clears afterwards. False after a wake or a stop. */
static inline bool fall_asleep(rota_loop *loop)
{
    return !(atomic_fetch_or(&loop->wake_state, WAKE_ASLEEP) & (WAKE_STOP | WAKE_PARTS));
}

#endif
