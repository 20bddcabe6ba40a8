#include "thread/thread.h"

#include "base/clock.h"
#include "base/compiler.h"
#include "os/cpu.h"

#include <sched.h>
#include <signal.h>

enum { SMALLEST_STACK = 2 << 20, SPINS = 64, YIELDS = 16 };

/* Faults stay unblocked, or a crash would bypass the program's handler. So does SIGPROF, for
 * profilers. */
static void block_signals(sigset_t *before)
{
    static const int spared[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(spared); i++)
        sigdelset(&blocked, spared[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, before);
}

int rota__thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return -error;
    /* Some C libraries default to as little as 128 KiB. */
    size_t stack = 0;
    if (pthread_attr_getstacksize(&attributes, &stack) == 0 && stack < SMALLEST_STACK)
        pthread_attr_setstacksize(&attributes, SMALLEST_STACK);

    sigset_t before;
    block_signals(&before);
    struct cpu_pin pin;
    rota__cpu_lift_pin(&pin);
    error = pthread_create(thread, &attributes, run, arg);
    rota__cpu_restore_pin(&pin);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return -error;
}

void rota__back_off(unsigned attempt)
{
    if (attempt < SPINS) {
        cpu_relax();
    } else if (attempt < SPINS + YIELDS) {
        sched_yield();
    } else {
        /* Yielding gives no turn to a thread of lower priority. */
        struct timespec pause = to_timespec(50 * MICROSECOND);
        nanosleep(&pause, NULL);
    }
}
