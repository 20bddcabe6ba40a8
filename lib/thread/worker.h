/* Workers that the library starts for itself. */
#ifndef ROTA_THREAD_WORKER_H
#define ROTA_THREAD_WORKER_H

#include "async/unhandled.h"

/* All are given the worker's loop and its arg. */
struct worker_calls {
    /* On the parent's thread, before the worker's starts. An error is that of the start. */
    int (*prepare)(rota_loop *loop, void *arg);
    /* On the worker's, once nothing keeps its loop alive. Returns whether to run that once more. */
    bool (*lingers)(rota_loop *loop, void *arg);
    /* On the worker's, when an abort has stopped its loop and that has yet to be freed. */
    void (*aborted)(rota_loop *loop, void *arg);
};

/* As rota_worker_start(). `calls` is borrowed for the worker's life, and may be NULL. */
int rota__worker_start(rota_loop *loop, const rota_worker_options *options,
                       const struct worker_calls *calls, void *arg, rota_worker *result);
/* Brings the status of another thread's loop to its parent, with that thread's `record`. Unless a
 * callback is about to hear of it, a failure ends the parent's run. */
void rota__worker_pass_on(rota_loop *loop, int status, const struct unhandled *record,
                          bool is_heard);

#endif
