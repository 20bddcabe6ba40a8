/* Changing how the kernel treats a test, and asking what it sees. Most of this is for Linux alone;
 * elsewhere a test that needs it skips. */
#ifndef TESTS_KERNEL_H
#define TESTS_KERNEL_H

#include "harness.h"

#include <time.h>

/* Makes that call fail with `error` in this thread, and in the threads and children that it starts.
 */
void deny_system_call(const char *name, int error);
/* In the same places, adds one to `system_calls_caught` instead of making that call. */
void catch_system_call(const char *name);
extern _Atomic int system_calls_caught;

/* What the kernel says of `loop`'s io_uring, so that a test can prove that it has filled it. */
struct ring_state {
    int submission_entries;
    int completion_entries;
    bool overflowed;     /* completions are waiting for room in the queue */
    bool out_of_buffers; /* a completion that the loop has yet to take is ENOBUFS */
};

/* Returns false if `loop` is on another backend. Skips the test if the kernel does not say. */
bool read_ring_state(struct ring_state *state);

/* On io_uring, checks whether `fd` is in an epoll set. Skips the test if the kernel does not say.
 */
void expect_in_set(int fd, bool expected);

#ifdef __linux__
/* As clock_gettime(2), for a test that takes that function's place. */
int read_kernel_clock(clockid_t clock, struct timespec *now);
#endif

/* Raises the limit on descriptors to at least `count`, or skips the test. */
void need_descriptors(int count);

/* Gives this process a network of its own, with nothing but loopback, if it is allowed one. */
void isolate_network(void);
bool network_is_isolated(void);

#endif
