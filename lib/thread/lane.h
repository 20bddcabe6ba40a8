/* One of the pool's queues, and its threads. */
#ifndef ROTA_THREAD_LANE_H
#define ROTA_THREAD_LANE_H

#include "thread/pool.h"

struct lane {
    /* Only the loop's thread uses these. */
    pthread_t *threads;
    unsigned thread_count;
    unsigned thread_limit;
    size_t unfinished_jobs;

    char padding_before_shared[CACHE_LINE];
    notice_stack submitted;
    atomic_bool needs_wake; /* a thread sleeps, and no other is sure to look for work soon */

    char padding_before_mutex[CACHE_LINE];
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t work_arrived;
    struct list queue;
    atomic_bool closing;
    struct inbox *inbox;

    unsigned sleepers;
    unsigned working;  /* threads that are neither asleep nor on standby */
    bool has_searcher; /* a thread has been woken, or is spinning, and will look for work */
    bool has_standby;
    bool has_spare_core; /* there is more than one core, so spinning can pay */
    unsigned spins_to_skip;
    unsigned skip_after_failure; /* what `spins_to_skip` becomes if the next spin finds no job */
    bool took_several;           /* the last take from `submitted` had more than one job */
    int64_t taken_at;            /* the time of that take */
    int64_t jobs_counted;        /* jobs begun since `counting_since` */
    int64_t counting_since;
    char padding_after[CACHE_LINE];
};

/* Each of these needs the mutex, and releases it while it waits. */

/* Releases the mutex, and wakes a thread if there is work that no other will look for soon. */
void rota__lane_unlock_and_wake(struct lane *lane);
/* For a thread that has found no job. Returns when there may be one, or the lane is closing. */
void rota__lane_wait_for_work(struct lane *lane);
/* Call this before taking `submitted`. It may wait a few microseconds for more jobs to arrive. */
void rota__lane_delay_take(struct lane *lane);

#endif
