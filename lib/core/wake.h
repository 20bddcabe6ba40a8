/* Getting a loop's attention from another thread or a signal handler, with no system call unless it
 * is asleep. One atomic word holds everything, so no wake-up can slip between two reads. */
#ifndef ROTA_CORE_WAKE_H
#define ROTA_CORE_WAKE_H

#include "core/loop.h"

enum {
    SIGNAL_STOP = 1,
    SIGNAL_WAKE = 2,
    SIGNAL_ASLEEP = 4,
    SIGNAL_WAKER = 8, /* the bits from here up count threads that are inside the backend's wake */
};

/* Has each part's `woken` run soon. The loop must not have been freed when this begins. */
void rota__loop_wake(rota_loop *loop);
/* Returns once no thread is still inside a wake or stop that the loop has noticed. */
void rota__wake_settle(rota_loop *loop);

static inline bool signal_is_set(rota_loop *loop, unsigned signals)
{
    return atomic_load_explicit(&loop->signals, memory_order_acquire) & signals;
}

/* Clears it, and returns whether it was set. */
static inline bool signal_take(rota_loop *loop, unsigned signal)
{
    return signal_is_set(loop, signal) && atomic_fetch_and(&loop->signals, ~signal) & signal;
}

/* False if the loop is wanted awake. Either way, take SIGNAL_ASLEEP afterwards. */
static inline bool fall_asleep(rota_loop *loop)
{
    return !(atomic_fetch_or(&loop->signals, SIGNAL_ASLEEP) & (SIGNAL_STOP | SIGNAL_WAKE));
}

#endif
