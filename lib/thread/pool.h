/* A loop's threads for blocking work, as the library's own modules use them.
 *
 * Embed a zeroed `struct job`, set `work` and `done`, and start it. Until `done` runs, the job must
 * not move or be freed, so hold the handle that it is part of. Meanwhile it keeps the loop alive,
 * and a virtual clock does not advance.
 *
 * Freeing the loop waits for work that has begun and runs every `done` before any handle is
 * aborted. In a forked child `done` never runs: only the `finish` of the job's handle does.
 */
#ifndef ROTA_THREAD_POOL_H
#define ROTA_THREAD_POOL_H

#include "thread/inbox.h"

/* A lane is a queue of jobs with threads of its own. There are two, so that neither can starve the
 * other. */
enum lane_name { LANE_PROGRAM, LANE_FILES, LANES };

struct job {
    struct notice notice;
    /* Runs on one of the pool's threads, so it may touch neither the loop nor its allocator. */
    int (*work)(struct job *job);
    /* Runs once, in the poll phase, with what `work` returned or with -ECANCELED if it never ran.
     * It may free the job or start it again, and uses CALL_BACK to reach the program. */
    void (*done)(rota_loop *loop, struct job *job, int result);

    /* The rest is the pool's. */
    struct lane *lane;     /* NULL unless it has been started and `done` is still to come */
    struct list_node node; /* in its lane's queue */
    int result;
    bool withdrawn;       /* cancelled before its work began */
    atomic_bool unwanted; /* for rota_job_should_stop() */
};

/* Fails with -ENOMEM, with -EAGAIN if no thread can be had, or as loop_check() does. */
int rota__job_start(rota_loop *loop, struct job *job, enum lane_name lane);
/* True if the job was still waiting, and so will not run. Either way `done` is still to come.
 * Harmless on a job that has not been started, or whose `done` has run. */
bool rota__job_cancel(rota_loop *loop, struct job *job);

#endif
