/* A loop's memory and descriptors: steady use, bursts, and running out. */
#include "tests/support/core.h"

#include <sys/resource.h>

enum { BURST = 100000, CROWD = 5000, KIB = 1024 };

static struct probe probe;
static int calls;

/* One of every kind of event. */
static void churn(struct probe *ready)
{
    static rota_timer idle_limit;
    static rota_prepare hook;
    rota_watcher brief;
    (void)ready;
    if (rota_timer_restart(idle_limit, rota_seconds(60)) != 0)
        REQUIRE(rota_timer_start(loop, rota_seconds(60), must_not_run, NULL, &idle_limit) == 0);
    REQUIRE(rota_timer_start(loop, rota_ms(calls % 50), count_call, &calls, NULL) == 0);
    REQUIRE(rota_immediate_start(loop, count_call, &calls, NULL) == 0);
    REQUIRE(rota_next_tick(loop, count_call, &calls) == 0);
    REQUIRE(rota_microtask(loop, count_call, &calls) == 0);
    rota_prepare_cancel(hook);
    REQUIRE(rota_prepare_start(loop, count_call, &calls, &hook) == 0);
    REQUIRE(rota_watch(loop, probe.peer, ROTA_READABLE,
                       &(rota_watcher_options){probe_options.on_ready}, NULL, &brief) == 0);
    REQUIRE(rota_watcher_close(brief) == 0);
    REQUIRE(rota_advance_clock(loop, rota_ms(1)) == 0);
}

START_TEST(steady_events_allocate_nothing)
{
    use_clock(ROTA_CLOCK_MANUAL);
    open_probe(&probe, ROTA_WRITABLE);
    probe.then = churn;
    while (probe.calls < 100)
        step_now();
    size_t before = allocations_made();
    while (probe.calls < 10000)
        step_now();
    ck_assert_uint_eq(allocations_made(), before);
    ck_assert_int_gt(calls, 49000);
    close_probe(&probe);
}
END_TEST

START_TEST(restarting_and_cancelling_take_no_more_memory_however_often)
{
    rota_timer timer;
    rota_timer brief;
    ck_ok(rota_timer_start(loop, rota_seconds(60), must_not_run, NULL, &timer));
    size_t before = allocations_made();
    for (int64_t i = 0; i < BURST; i++) {
        REQUIRE(rota_timer_restart(timer, rota_seconds(60 + i * i % 1000003)) == 0);
        REQUIRE(rota_timer_start(loop, rota_ms(i), must_not_run, NULL, &brief) == 0);
        REQUIRE(rota_timer_cancel(brief) == 0);
    }
    ck_assert_uint_eq(allocations_made(), before);
}
END_TEST

static int start_one(int number)
{
    switch (number % 4) {
    case 0:
        return rota_timer_start(loop, rota_us(number), count_call, &calls, NULL);
    case 1:
        return rota_immediate_start(loop, count_call, &calls, NULL);
    case 2:
        return rota_next_tick(loop, count_call, &calls);
    default:
        return rota_microtask(loop, count_call, &calls);
    }
}

/* Starts `count` callbacks of each kind, stopping at the first error. */
static int start_many(int count, int *started)
{
    for (int i = 0; i < 4 * count; i++) {
        int error = start_one(i);
        if (error)
            return error;
        ++*started;
    }
    return 0;
}

START_TEST(an_idle_loop_gives_back_the_memory_of_a_burst)
{
    int started = 0;
    rota_timer old;
    rota_timer survivor;
    use_clock(ROTA_CLOCK_MANUAL);
    ck_ok(rota_timer_start(loop, rota_seconds(60), note_arg, WORD("survivor"), &survivor));
    size_t before = bytes_allocated();
    ck_ok(start_many(BURST, &started));
    ck_ok(rota_timer_start(loop, rota_ms(1), count_call, &calls, &old));
    ck_assert_uint_gt(bytes_allocated(), before + 8000 * KIB);
    ck_ok(rota_advance_clock(loop, rota_seconds(1)));
    RUN_UNTIL(bytes_allocated() < before + 1024 * KIB);
    ck_assert_int_eq(calls, started + 1);

    /* The same slots come into use again, under new generations. */
    ck_assert_int_eq(rota_timer_cancel(old), -ESTALE);
    ck_ok(start_many(BURST + 1, &started));
    ck_assert_int_eq(rota_timer_cancel(old), -ESTALE);
    ck_ok(rota_advance_clock(loop, rota_seconds(59)));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(calls, started + 1);
    ck_assert_str_eq(notes(), "survivor");
}
END_TEST

/* Whatever was started before the failure must still run. */
static void survive_failure(int fd)
{
    int started = 0;
    int hook_calls = 0;
    rota_watcher watcher = {0};
    calls = 0;
    probe = (struct probe){0};
    int error = start_many(CROWD, &started);
    if (!error)
        error = rota_prepare_start(loop, count_call, &hook_calls, NULL);
    if (!error)
        error = rota_watch(loop, fd, ROTA_READABLE, &probe_options, &probe, &watcher);
    ck_assert_int_eq(rota_watcher_close(watcher), error ? -ESTALE : 0);
    ck_assert(error == 0 || (error == -ENOMEM && allocation_failed()));
    ck_ok(rota_advance_clock(loop, rota_seconds(1)));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(calls, started);
    ck_assert_int_eq(probe.closes, !error);
}

START_TEST(any_allocation_may_fail)
{
    const rota_loop_options options = {.clock = ROTA_CLOCK_MANUAL, .allocator = counting_allocator};
    int fds[2];
    skip_on_libkqueue("libkqueue closes its descriptors lazily");
    ck_ok(pipe(fds));
    free_loop();
    int descriptors = open_descriptors();
    size_t n = 0;
    do {
        fail_allocation(++n);
        int error = rota_loop_new(&options, &loop);
        ck_assert_int_eq(error, allocation_failed() ? -ENOMEM : 0);
        if (!error)
            survive_failure(fds[0]);
        free_loop();
        ck_assert_uint_eq(bytes_allocated(), 0);
        ck_assert_int_eq(open_descriptors(), descriptors);
    } while (allocation_failed());
    ck_assert_uint_gt(n, 20);
    close(fds[0]);
    close(fds[1]);
}
END_TEST

static void make_loops_until_refused(void)
{
    struct rlimit limit;
    rota_loop *loops[64];
    const rota_loop_options options = {.allocator = counting_allocator};
    free_loop();
    int descriptors = open_descriptors();
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    /* Each of a loop's descriptors gets to be the one too many. */
    for (rlim_t spare = 20; spare < 26; spare++) {
        int count = 0;
        int error;
        limit.rlim_cur = (rlim_t)descriptors + spare;
        ck_ok(setrlimit(RLIMIT_NOFILE, &limit));
        while ((error = rota_loop_new(&options, &loops[count])) == 0)
            REQUIRE(++count < COUNT_OF(loops));
        while (count > 0)
            rota_loop_free(loops[--count]);
        ck_assert_int_eq(error, -EMFILE);
        ck_assert_uint_eq(bytes_allocated(), 0);
        ck_assert_int_eq(open_descriptors(), descriptors);
    }
}

START_TEST(running_out_of_descriptors_is_an_error_that_leaks_nothing)
{
    skip_on_libkqueue("libkqueue closes its descriptors lazily");
    run_in_child(make_loops_until_refused);
}
END_TEST

void add_tests(void)
{
    add_test(steady_events_allocate_nothing);
    add_plain_test(restarting_and_cancelling_take_no_more_memory_however_often);
    add_test(an_idle_loop_gives_back_the_memory_of_a_burst);
    add_test(any_allocation_may_fail);
    add_test(running_out_of_descriptors_is_an_error_that_leaks_nothing);
}
