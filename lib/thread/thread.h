/* What the library's threads have in common. */
#ifndef ROTA_THREAD_THREAD_H
#define ROTA_THREAD_THREAD_H

#include <pthread.h>

enum {
    /* Fields this far apart never share a cache line, however their object is aligned. */
    CACHE_LINE = 64,
    MAX_THREADS = 1024,
};

/* Starts a joinable thread with all the process's cores, and the program's signals blocked. */
int rota__thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg);
/* Waits briefly for another thread. As `attempt` grows it spins, then yields, then sleeps. */
void rota__back_off(unsigned attempt);

#endif
