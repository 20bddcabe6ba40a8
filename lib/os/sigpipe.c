#include "os/sigpipe.h"

#include <pthread.h>

static bool is_pending(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE);
}

void rota__sigpipe_hold(struct sigpipe_guard *guard)
{
    sigemptyset(&guard->sigpipe);
    sigaddset(&guard->sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &guard->sigpipe, &guard->old_mask);
    guard->was_pending = sigismember(&guard->old_mask, SIGPIPE) && is_pending();
}

bool rota__sigpipe_release(struct sigpipe_guard *guard, bool may_be_raised)
{
    int number;
    bool was_raised = may_be_raised && !guard->was_pending && is_pending();
    if (was_raised)
        sigwait(&guard->sigpipe, &number);
    pthread_sigmask(SIG_SETMASK, &guard->old_mask, NULL);
    return was_raised;
}
