/* The one measured process that runs at a time. It never outlives rota-bench. */
#ifndef BENCH_CHILD_H
#define BENCH_CHILD_H

#include "bench/measure/channel.h"
#include "bench/session.h"

#include <sched.h>
#include <sys/types.h>

struct child {
    pid_t pid;
    struct channel channel; /* its standard input, output and error */
};

/* Makes the usual fatal signals stop the child and remove its socket first. */
void child_guard_signals(void);

/* Gives `*endpoint`, which is one of this machine's addresses, a free port for the next child, or
 * makes it a fresh path. A path lasts until child_stop(). */
bool child_endpoint(const struct scenario *scenario, struct endpoint *endpoint,
                    struct line *problem);

/* `arguments` ends with NULL; `cores` may be NULL. Call child_stop() even if this fails. */
bool child_start(struct child *child, const struct contender *contender,
                 const char *const *arguments, const cpu_set_t *cores, struct line *problem);
bool child_await_ready(struct child *child, struct line *problem);
/* Returns once it has stopped running, or has ended. */
void child_pause(const struct child *child);
void child_resume(const struct child *child);
/* Kills it. Returns how it ended if it had ended already, and otherwise an empty line. */
struct line child_stop(struct child *child);

#endif
