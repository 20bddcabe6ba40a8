#include "core/wake.h"

#include <sched.h>

static void wake_for(rota_loop *loop, unsigned flag)
{
    unsigned before = atomic_load(&loop->wake_state);
    unsigned after;
    do {
        after = before | flag;
        if (before & WAKE_ASLEEP)
            after = (after & ~WAKE_ASLEEP) + WAKE_ONE_WAKER;
    } while (!atomic_compare_exchange_weak(&loop->wake_state, &before, after));
    if (!(before & WAKE_ASLEEP))
        return;
    int saved_errno = errno;
    loop->backend->calls->wake(loop->backend);
    errno = saved_errno;
    atomic_fetch_sub(&loop->wake_state, WAKE_ONE_WAKER);
}

void rota__loop_wake(rota_loop *loop)
{
    wake_for(loop, WAKE_PARTS);
}

void rota_loop_stop(rota_loop *loop)
{
    if (loop && !loop_is_forked(loop))
        wake_for(loop, WAKE_STOP);
}

void rota__wait_for_wakers(rota_loop *loop)
{
    while (atomic_fetch_and(&loop->wake_state, ~WAKE_ASLEEP) >= WAKE_ONE_WAKER)
        sched_yield();
}
