/* Changing how the kernel treats a test. Only Linux can; elsewhere a test that needs it skips. */
#ifndef TESTS_KERNEL_H
#define TESTS_KERNEL_H

#include "harness.h"

/* Makes that call fail with `error` in this thread, and in the threads and children that it starts.
 */
void deny_system_call(const char *name, int error);
/* In the same places, adds one to `system_calls_caught` instead of making that call. */
void catch_system_call(const char *name);
extern _Atomic int system_calls_caught;

/* Gives this process a network of its own, with nothing but loopback, if it is allowed one. */
void isolate_network(void);
bool network_is_isolated(void);

#endif
