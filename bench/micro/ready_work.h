/* Descriptors for the watcher workloads. */
#ifndef BENCH_MICRO_READY_WORK_H
#define BENCH_MICRO_READY_WORK_H

#include "micro.h"

#include <unistd.h>

enum { MOST_WATCHED = 256 };

#define WATCHER_COUNTS 1, MOST_WATCHED

/* Each callback reads its pipe's byte and writes it back. */
struct ready_pipes {
    int fds[MOST_WATCHED][2];
    int64_t count;
};

/* Opens `arg` readable pipes; an item is one callback. */
static inline void open_ready_pipes(struct micro *run, struct ready_pipes *pipes)
{
    MICRO_CHECK(run->arg >= 1 && run->arg <= MOST_WATCHED);
    run->items = pipes->count = run->arg;
    for (int64_t i = 0; i < pipes->count; i++)
        MICRO_CHECK(pipe(pipes->fds[i]) == 0 && write(pipes->fds[i][1], "x", 1) == 1);
}

static inline void pass_byte(const int *pipe_fds)
{
    char byte;
    MICRO_CHECK(read(pipe_fds[0], &byte, 1) == 1 && write(pipe_fds[1], &byte, 1) == 1);
}

static inline void close_ready_pipes(const struct ready_pipes *pipes)
{
    for (int64_t i = 0; i < pipes->count; i++) {
        close(pipes->fds[i][0]);
        close(pipes->fds[i][1]);
    }
}

#endif
