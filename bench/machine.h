/* What the kernel tells of this machine and of a process on it. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include "bench/session.h"

#include <sched.h>
#include <sys/types.h>

/* Call this first: it also notes which cores may be used. */
struct machine machine_describe(void);
/* Raises this process's limit, which servers inherit. */
bool machine_allow_descriptors(uint64_t count, struct line *problem);
/* Up to `count` of the usable cores, after leaving out `skip` of them. */
cpu_set_t machine_cores(size_t skip, size_t count);

/* User and system time of all its threads. */
int64_t process_cpu_ns(pid_t pid);
/* How long its first thread has waited for a core; 0 if the kernel does not say. */
int64_t process_waited_ns(pid_t pid);
/* Resident memory that no file backs; NaN if it cannot be read. */
double process_private_bytes(pid_t pid);

struct syscall_counter {
    int fds[320]; /* one for each thread */
    size_t count;
};

/* Counting slows every system call on the machine, so nothing is timed meanwhile. */
bool syscalls_start(struct syscall_counter *counter, pid_t pid, struct line *problem);
uint64_t syscalls_stop(struct syscall_counter *counter);

#endif
