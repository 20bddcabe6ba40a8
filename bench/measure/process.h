/* What the kernel tells of a process. */
#ifndef BENCH_PROCESS_H
#define BENCH_PROCESS_H

#include "bench/common/text.h"

#include <sys/types.h>

/* What follows `key` on the first line of the file that starts with it; empty if none does. */
struct line proc_field(const char *path, const char *key);

/* What this process and the measured one have used, in nanoseconds. */
struct usage {
    int64_t wall;
    int64_t server, client; /* user and system time of all their threads */
    int64_t helpers;        /* the part of the client's that its other threads took */
    int64_t waited; /* for a core, by the first thread of each; 0 if the kernel does not say */
};

struct usage usage_now(pid_t server);
/* Adds what has been used since `start` to `*total`. */
void usage_add_since(struct usage *total, const struct usage *start, pid_t server);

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
