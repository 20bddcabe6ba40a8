/* Async functions: their stacks, their limits and their timers. */
#include "tests/support/outcome.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int count;

static rota_value keep_locals(rota_loop *own, void *arg)
{
    int64_t number = (intptr_t)arg;
    double half = (double)number / 2;
    for (int i = 0; i < 3; i++)
        half +=
            (double)rota_await(i == 1 ? rota_sleep(own, rota_ms(1)) : settled_with(number), NULL);
    count += (int64_t)(half * 2) == 5 * number;
    return rota_result(0);
}

START_TEST(twenty_thousand_functions_keep_their_locals)
{
    if (_i)
        ck_ok(rota_async_set_stack_size(loop, 64 << 10));
    else if (sizeof(void *) == 4)
        skip_test("so many stacks of the usual size do not fit in 32 bits");
    int started = 0;
    for (intptr_t i = 0; i < 20000; i++)
        started += rota_async_start(loop, keep_locals, (void *)i) == 0;
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(started, 20000);
    ck_assert_int_eq(count, 20000);
}
END_TEST

START_TEST(starting_past_the_limit_fails_cleanly)
{
#ifndef RLIMIT_AS
    skip_test("this system has no RLIMIT_AS");
#else
    struct rlimit before;
    ck_ok(rota_async_set_stack_size(loop, 1 << 30));
    ck_ok(rota_async_start(loop, keep_locals, NULL));
    ck_ok(getrlimit(RLIMIT_AS, &before));
    ck_ok(setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, before.rlim_max}));
    void *probe = mmap(NULL, 1 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    int error = rota_async_start(loop, keep_locals, NULL);
    rota_promise refused = rota_async(loop, keep_locals, NULL);
    ck_ok(setrlimit(RLIMIT_AS, &before));
    if (probe != MAP_FAILED)
        skip_test("RLIMIT_AS is not enforced here");
    ck_assert_int_eq(error, -ENOMEM);
    ck_result(refused, -ENOMEM);
    ck_ok(rota_async_start(loop, keep_locals, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(count, 2);
#endif
}
END_TEST

static int descend(int depth)
{
    volatile char frame[1024];
    frame[depth % 1024] = 1;
    return depth ? descend(depth - 1) + frame[depth % 1024] : 0;
}

static rota_value use_four_megabytes(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    return rota_result(descend(4096));
}

START_TEST(stack_is_guarded_and_adjustable)
{
    ck_assert_int_eq(rota_async_set_stack_size(loop, 100), -EINVAL);
    pid_t child = fork();
    if (child == 0) {
        rota_loop *own;
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        _exit(rota_loop_new(NULL, &own) || rota_async_start(own, use_four_megabytes, NULL));
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status));
    ck_ok(rota_async_set_stack_size(loop, 16 << 20));
    ck_result(rota_async(loop, use_four_megabytes, NULL), 4096);
}
END_TEST

static rota_value run_own_loop(rota_loop *own, void *arg)
{
    (void)arg;
    return rota_result(rota_loop_run(own));
}

START_TEST(function_cannot_run_its_own_loop)
{
    ck_result(rota_async(loop, run_own_loop, NULL), -EBUSY);
}
END_TEST

static rota_value take_a_million_steps(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    int64_t sum = rota_await(settled_with(0), NULL);
    size_t before = bytes_allocated();
    for (int i = 0; i < 1000000; i++) {
        sum += rota_await(settled_with(1), NULL);
        REQUIRE(bytes_allocated() <= before);
    }
    return rota_result(sum);
}

START_TEST(a_million_awaits_use_flat_memory_and_a_small_stack)
{
    ck_ok(rota_async_set_stack_size(loop, 64 << 10));
    ck_result(rota_async(loop, take_a_million_steps, NULL), 1000000);
}
END_TEST

enum { CHAIN = 20 };

static rota_value sleep_in_a_loop(rota_loop *own, void *arg)
{
    (void)arg;
    for (int i = 0; i < CHAIN; i++)
        rota_await(rota_sleep(own, rota_ms(0)), NULL);
    return rota_result(0);
}

static rota_value sleep_again(rota_loop *own, rota_value value, void *arg)
{
    (void)value, (void)arg;
    if (++count < CHAIN)
        rota_promise_drop(rota_then(rota_sleep(own, rota_ms(0)), sleep_again, NULL, NULL));
    return rota_result(0);
}

/* A handler and a resumed function are microtasks, which run at nesting level 0. */
START_TEST(sleeps_chained_by_await_or_then_are_never_clamped)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    if (_i)
        ck_ok(rota_async_start(loop, sleep_in_a_loop, NULL));
    else
        ck_ok(rota_promise_drop(rota_then(rota_sleep(loop, rota_ms(0)), sleep_again, NULL, NULL)));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(rota_now(loop).ns, CHAIN * MS);
}
END_TEST

static void nest_then_sleep(rota_loop *own, void *levels)
{
    if (--*(int *)levels > 0)
        ck_ok(rota_timer_start(own, rota_ms(0), nest_then_sleep, levels, NULL));
    else
        ck_ok(rota_async_start(own, sleep_in_a_loop, NULL));
}

/* A function runs inside its starter as far as its first await. */
START_TEST(only_the_sleep_that_is_the_seventh_timer_of_a_chain_is_clamped)
{
    int levels = 5 + _i;
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_ok(rota_timer_start(loop, rota_ms(0), nest_then_sleep, &levels, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(rota_now(loop).ns, ((_i ? 6 + 4 : 5 + 1) + CHAIN - 1) * MS);
}
END_TEST

void add_tests(void)
{
    add_loop_test(twenty_thousand_functions_keep_their_locals, 2);
    add_plain_test(starting_past_the_limit_fails_cleanly);
    add_plain_test(stack_is_guarded_and_adjustable);
    add_test(function_cannot_run_its_own_loop);
    add_test(a_million_awaits_use_flat_memory_and_a_small_stack);
    add_loop_test(sleeps_chained_by_await_or_then_are_never_clamped, 2);
    add_loop_test(only_the_sleep_that_is_the_seventh_timer_of_a_chain_is_clamped, 2);
}
