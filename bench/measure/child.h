/* The one measured process that runs at a time. It never outlives rota-bench. */
#ifndef BENCH_CHILD_H
#define BENCH_CHILD_H

#include "bench/session.h"

#include <sched.h>
#include <sys/types.h>

struct child {
    pid_t pid;
    int channel; /* its standard input, output and error */
    char unread[4096];
    size_t unread_size;
};

/* Makes the usual fatal signals stop the child and remove its socket first. */
void child_guard_signals(void);

/* A free port or a fresh path for the next child to listen at. A path lasts until child_stop(). */
bool child_endpoint(const struct scenario *scenario, struct line *endpoint, struct line *problem);

/* `arguments` ends with NULL; `cores` may be NULL. Call child_stop() even if this fails. */
bool child_start(struct child *child, const struct contender *contender,
                 const char *const *arguments, const cpu_set_t *cores, struct line *problem);
/* Returns false at the end of its output, or at the deadline. */
bool child_read_line(struct child *child, int64_t deadline, struct line *line);
bool child_await_ready(struct child *child, struct line *problem);
/* Returns once it has stopped running, or has ended. */
void child_pause(const struct child *child);
void child_resume(const struct child *child);
/* Kills it. Returns how it ended if it had ended already, and otherwise an empty line. */
struct line child_stop(struct child *child);

#endif
