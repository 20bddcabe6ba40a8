/* One queue of the pool's, and its threads. */
#ifndef ROTA_THREAD_LANE_H
#define ROTA_THREAD_LANE_H

#include "thread/pool.h"

struct lane {
    /* The loop's. */
    pthread_t *threads;
    unsigned thread_count;
    unsigned thread_limit;
    size_t jobs_out;

    char apart_from_loop[CACHE_LINE];
    notice_pile submitted;
    atomic_bool unattended; /* a thread sleeps, and none is sure to look soon */

    char apart_from_pile[CACHE_LINE];
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t work_arrived;
    struct job *first;
    struct job *last;
    atomic_bool closing;
    struct inbox *inbox;

    unsigned sleepers;
    unsigned at_work; /* neither asleep nor the lookout */
    bool rousing;     /* a thread is on its way, or keeping a vigil */
    bool has_lookout;
    bool has_spare_core;
    unsigned vigils_to_skip;
    unsigned skip_after_failure;
    bool took_several; /* from the pile, last time; a lone job has none to wait for */
    int64_t gathered_at;
    int64_t jobs_counted; /* that have been taken since `counting_since` */
    int64_t counting_since;
    char apart_from_next[CACHE_LINE];
};

/* Each of these needs the mutex, and lets go of it while it waits. */

/* Releases the mutex, having sent for a thread if there is work for one. */
void rota__lane_unlock_and_rouse(struct lane *lane);
/* For a thread that has found no job. Returns when there may be one, or the lane is closing. */
void rota__lane_rest(struct lane *lane);
/* Comes before taking the pile. Each take costs the loop a cache miss, so they are kept apart. */
void rota__lane_let_jobs_gather(struct lane *lane);

#endif
