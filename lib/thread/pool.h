/* A loop's threads for blocking work, as the library's own modules use them.
 *
 * Embed a zeroed `struct job`, set `work` and `done`, and start it. Until `done` runs it must stay
 * put (hold the handle that it is part of), keeps the loop alive and holds a virtual clock still.
 *
 * Freeing the loop waits for work that has begun and runs every `done` before any handle is
 * aborted. In a forked child `done` never runs: only the `finish` of the job's handle does.
 */
#ifndef ROTA_THREAD_POOL_H
#define ROTA_THREAD_POOL_H

#include "thread/inbox.h"

/* Each has threads of its own, so that neither can starve the other. */
enum lane_name { LANE_PROGRAM, LANE_FILES, LANES };

struct job {
    struct notice notice;
    /* Runs on one of the pool's threads, so it may touch neither the loop nor its allocator. */
    int (*work)(struct job *job);
    /* Runs once, in the poll phase, with what `work` returned or with -ECANCELED if it never ran.
     * It may free the job or start it again, and uses CALL_BACK to reach the program. */
    void (*done)(rota_loop *loop, struct job *job, int result);

    /* The rest is the pool's. */
    struct lane *lane;
    struct job *earlier; /* while it waits in its lane's queue; notice.next is the later one */
    int result;
    bool queued;
    bool withdrawn;
    atomic_bool unwanted;
};

/* Fails with -ENOMEM, with -EAGAIN if no thread can be had, or as loop_check() does. */
int rota__job_start(rota_loop *loop, struct job *job, enum lane_name lane);
/* True if the job was still waiting, and so will not run. Either way `done` is still to come.
 * Harmless on a job that is not out. */
bool rota__job_cancel(rota_loop *loop, struct job *job);

#endif
