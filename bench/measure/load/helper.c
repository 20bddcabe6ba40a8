/* Starts the client's other threads. */
#include "bench/measure/load/load.h"

#include "bench/common/pattern.h"

#include <signal.h>
#include <string.h>

bool helper_start(pthread_t *thread, void *(*run)(void *arg), void *arg, struct line *problem)
{
    /* The pattern is made at its first use, which must not be a race. */
    pattern_at(0);
    /* Some C libraries' default has no room for a receive buffer. */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4 * PATTERN_SPAN);
    /* The handler that stops the server belongs to the first thread. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = pthread_create(thread, &attributes, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error || FAIL(problem, "pthread_create: %s", strerror(error));
}
