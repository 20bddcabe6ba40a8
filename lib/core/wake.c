#include "core/wake.h"

#include <sched.h>

static void send_signal(rota_loop *loop, unsigned signal)
{
    unsigned before = atomic_load(&loop->signals);
    unsigned after;
    do {
        after = before | signal;
        if (before & SIGNAL_ASLEEP)
            after = (after & ~SIGNAL_ASLEEP) + SIGNAL_WAKER;
    } while (!atomic_compare_exchange_weak(&loop->signals, &before, after));
    if (!(before & SIGNAL_ASLEEP))
        return;
    int saved_errno = errno;
    loop->backend->calls->wake(loop->backend);
    errno = saved_errno;
    atomic_fetch_sub(&loop->signals, SIGNAL_WAKER);
}

void rota__loop_wake(rota_loop *loop)
{
    send_signal(loop, SIGNAL_WAKE);
}

void rota_loop_stop(rota_loop *loop)
{
    if (loop && !loop_is_forked(loop))
        send_signal(loop, SIGNAL_STOP);
}

void rota__wake_settle(rota_loop *loop)
{
    while (atomic_fetch_and(&loop->signals, ~SIGNAL_ASLEEP) >= SIGNAL_WAKER)
        sched_yield();
}
