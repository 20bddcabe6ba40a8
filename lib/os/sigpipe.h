/* For calls that take no MSG_NOSIGNAL: the signal is held back in this thread, and then discarded,
 * unless one was already waiting. */
#ifndef ROTA_OS_SIGPIPE_H
#define ROTA_OS_SIGPIPE_H

#include <signal.h>
#include <stdbool.h>

struct sigpipe_guard {
    sigset_t sigpipe;
    sigset_t old_mask;
    bool was_pending;
};

void rota__sigpipe_hold(struct sigpipe_guard *guard);
/* A call that wrote some bytes before it met the closed end raises the signal too. Returns whether
 * one was discarded. */
bool rota__sigpipe_release(struct sigpipe_guard *guard, bool may_be_raised);

#endif
