/* What every suite shares: a loop per test on each backend, and a check that nothing leaked. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <rota.h>

#include <check.h>

/* Each test program defines this, and lists its tests there with add_test(). */
void add_tests(void);

/* Runs `test` once on every backend that works here, or only on ROTA_BACKEND if that is set.
 * The backend is chosen through ROTA_BACKEND, so any loop that the test makes is on it. */
void add_test(const TTest *test);
/* The same, with _i from 0 to count - 1. */
void add_loop_test(const TTest *test, int count);
/* Has the tests that are added from now on run a second time, with `prepare` called first. */
void repeat_tests_after(void (*prepare)(void));
/* Runs `test` once only, for what no backend affects. */
void add_plain_test(const TTest *test);

/* Ends the test, saying that it was skipped and why. */
_Noreturn void skip_test(const char *reason);
/* The same, but only where kqueue is emulated on Linux. */
void skip_on_libkqueue(const char *reason);

/* A fresh loop. Afterwards it is freed, and the test fails if a block from its allocator or any
 * descriptor is left over. libkqueue closes its own lazily, so there descriptors are not counted.
 */
extern rota_loop *loop;

/* Replaces `loop` with one that has these options and the counting allocator. */
void remake_loop(rota_loop_options options);
rota_stats stats_now(void);
/* Frees `loop` before the test ends. */
void free_loop(void);

extern const rota_allocator counting_allocator;
/* Calls that asked the counting allocator for memory, and bytes that it has out. */
size_t allocations_made(void);
size_t bytes_allocated(void);
/* Fails the n-th allocation from now, counting from 1; 0 fails none. */
void fail_allocation(size_t n);
/* Whether that allocation has been reached. */
bool allocation_failed(void);

int open_descriptors(void);
int64_t monotonic_ns(void);
int64_t cpu_time_ns(void);
bool kernel_is_at_least(int major, int minor);
void sleep_ms(int ms);

/* Steps `loop` for this long in real time and a few turns more, or until nothing keeps it alive. */
void run_for_ms(int ms);
/* Steps `loop` until the condition holds. Check's time limit ends a wait that never would. */
#define RUN_UNTIL(condition)                                       \
    do {                                                           \
        while (!(condition))                                       \
            ck_assert_int_ge(rota_loop_step(loop, rota_ms(5)), 0); \
    } while (0)

/* A log of words, for asserting the order of callbacks: ck_assert_str_eq(notes(), "a b c"). */
void note(const char *word);
/* A rota_fn that notes its argument. */
void note_arg(rota_loop *unused, void *word);
const char *notes(void);

#define ck_ok(result) ck_assert_int_eq(result, 0)

#endif
