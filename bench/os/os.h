/* What differs between systems in describing the machine and watching a process: linux.c has
 * Linux, and bsd.c has FreeBSD, NetBSD and macOS. */
#ifndef BENCH_OS_H
#define BENCH_OS_H

#include "bench/common/text.h"

#include <sys/types.h>

/* Empty if it is unknown. */
struct line os_cpu_model(void);
/* The longest listen backlog that is allowed; 0 if that is unknown. */
uint64_t os_longest_backlog(void);
/* Whether rota has such a backend for this system, built or not. */
bool os_has_backend(const char *backend);
/* The absolute path of this program. Returns false with errno set. */
bool os_own_path(char *path, size_t capacity);
/* Where the system can, it kills this process when its parent ends. */
void os_die_with_parent(void);
/* Where the system can, this thread and what it starts then run until they wait, and do not preempt
 * one another on waking. */
void os_take_turns(bool on);

/* User and system time of all its threads; 0 if it cannot be read. */
int64_t process_cpu_ns(pid_t pid);
/* How long its first thread has waited for a core; 0 if the kernel does not say. */
int64_t process_waited_ns(pid_t pid);
/* Whether it is on a core, or waiting for one. */
bool process_is_running(pid_t pid);
/* Its resident memory, or NaN. On Linux, only what no file backs, less OpenSSL's static data. */
double process_private_bytes(pid_t pid);

struct syscall_counter {
    int fds[320]; /* one for each thread */
    size_t count;
};

/* Counting slows every system call on the machine, so nothing is timed meanwhile. */
bool syscalls_start(struct syscall_counter *counter, pid_t pid, struct line *problem);
uint64_t syscalls_stop(struct syscall_counter *counter);

#endif
