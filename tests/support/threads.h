/* What the suites that start threads share. */
#ifndef TESTS_THREADS_H
#define TESTS_THREADS_H

#include "harness.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

/* Sleeps, without running the loop, until the condition holds. */
#define WAIT_UNTIL(condition) \
    while (!(condition))      \
    sleep_ms(1)

/* Skips the test where the system does not say. */
int count_threads(void);
/* As run_in_child(), for a body that returns whether it passed. */
void assert_in_child(bool (*body)(void));
/* Waits, for a while, until the other threads are asleep. A sanitizer's allocator, unlike the C
 * library's, is left locked in a child if one of them is inside it at the fork. */
void let_threads_rest(void);
/* Whether this thread is spared the signals that programs handle. */
bool signals_are_blocked(void);

#endif
