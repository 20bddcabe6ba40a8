/* The one measured process that runs at a time. It ends with rota-bench, unless that is killed
 * on a system where os_die_with_parent() can do nothing. */
#ifndef BENCH_CHILD_H
#define BENCH_CHILD_H

#include "bench/common/cores.h"
#include "bench/measure/channel.h"
#include "bench/session.h"

#include <sys/types.h>

struct child {
    pid_t pid;
    struct channel channel; /* its standard input, output and error */
};

/* Makes the usual fatal signals stop the child and remove its files first. */
void child_guard_signals(void);

/* A path for the next child, in a private directory that lasts until child_stop(); or NULL. */
enum child_file { CHILD_SOCKET, CHILD_CERTIFICATE, CHILD_FILES };
const char *child_file(enum child_file file, struct line *problem);

/* Gives `*endpoint`, which is one of this machine's addresses, a free port for the next child, or
 * makes it a fresh path. */
bool child_endpoint(const struct scenario *scenario, struct endpoint *endpoint,
                    struct line *problem);

/* `arguments` ends with NULL; `cores` may be NULL. Call child_stop() even if this fails. */
bool child_start(struct child *child, const struct contender *contender,
                 const char *const *arguments, const struct cores *cores, struct line *problem);
bool child_await_ready(struct child *child, struct line *problem);
/* Returns once the process has nothing to do, or after a few seconds. */
void await_idle_process(pid_t pid);
/* Returns once it has stopped running, or has ended. */
void child_pause(const struct child *child);
void child_resume(const struct child *child);
/* Kills it. Returns how it ended if it had ended already, and otherwise an empty line. */
struct line child_stop(struct child *child);

#endif
