/* What the kernel tells of a process. */
#ifndef BENCH_PROCESS_H
#define BENCH_PROCESS_H

#include "bench/common/text.h"

#include <sys/types.h>

/* What follows `key` on the first line of the file that starts with it; empty if none does. */
struct line proc_field(const char *path, const char *key);

/* User and system time of all its threads; 0 if it cannot be read. */
int64_t process_cpu_ns(pid_t pid);
/* How long its first thread has waited for a core; 0 if the kernel does not say. */
int64_t process_waited_ns(pid_t pid);

/* Returns once the process has nothing to do, or after a few seconds. */
void process_await_idle(pid_t pid);
/* Resident memory that no file backs, less OpenSSL's static data; NaN if it cannot be read. */
double process_private_bytes(pid_t pid);

struct syscall_counter {
    int fds[320]; /* one for each thread */
    size_t count;
};

/* Counting slows every system call on the machine, so nothing is timed meanwhile. */
bool syscalls_start(struct syscall_counter *counter, pid_t pid, struct line *problem);
uint64_t syscalls_stop(struct syscall_counter *counter);

#endif
