#include "tests/support/core.h"
#include "tests/support/threads.h"

#include <stdlib.h>

struct record {
    rota_job job;
    atomic_int runs;
    int reports;
    int status;
};

static atomic_bool gate_open;
static atomic_int at_gate;
static int reports;

static int count_run(void *arg)
{
    ((struct record *)arg)->runs++;
    return 7;
}

static int wait_at_gate(void *arg)
{
    at_gate++;
    WAIT_UNTIL(gate_open);
    return count_run(arg);
}

static int wait_for_stop(void *arg)
{
    at_gate++;
    WAIT_UNTIL(rota_job_should_stop());
    return count_run(arg);
}

static void record_status(rota_loop *unused, int status, void *arg)
{
    (void)unused;
    struct record *record = arg;
    record->status = status;
    record->reports++;
    reports++;
}

static void start(rota_work_fn *work, struct record *record)
{
    ck_ok(rota_job_start(loop, work, record_status, record, &record->job));
}

static void limit_threads(unsigned count)
{
    ck_ok(rota_pool_configure(loop, &(rota_pool_options){.job_threads = count}));
}

static void assert_ran(const struct record *record, bool ran)
{
    if (record->reports != 1 || record->runs != ran || record->status != (ran ? 7 : -ECANCELED))
        ck_abort_msg("%d runs, %d reports, status %d", record->runs, record->reports,
                     record->status);
}

START_TEST(a_job_keeps_the_loop_alive_and_reports_its_result)
{
    struct record record = {0};
    start(count_run, &record);
    ck_assert_int_eq(record.reports, 0);
    ck_ok(rota_loop_run(loop));
    assert_ran(&record, true);
    ck_assert_int_eq(rota_job_cancel(record.job), -ESTALE);
    ck_assert(!rota_job_should_stop());
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    ck_assert_int_eq(rota_job_start(loop, NULL, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_job_start(NULL, count_run, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_job_cancel((rota_job){0}), -ESTALE);
    ck_assert_int_eq(rota_pool_configure(loop, &(rota_pool_options){.job_threads = 1025}), -EINVAL);
    ck_assert_int_eq(rota_pool_configure(loop, &(rota_pool_options){.reserved = {1}}), -ENOTSUP);
}
END_TEST

START_TEST(idle_loops_have_no_threads)
{
    rota_loop *loops[100];
    int before = count_threads();
    for (int i = 0; i < 100; i++) {
        ck_ok(rota_loop_new(NULL, &loops[i]));
        ck_ok(rota_pool_configure(loops[i], &(rota_pool_options){.job_threads = 8}));
        ck_ok(rota_loop_step(loops[i], rota_ms(0)));
    }
    ck_assert_int_eq(count_threads(), before);
    for (int i = 0; i < 100; i++)
        rota_loop_free(loops[i]);
}
END_TEST

START_TEST(blocked_jobs_get_every_thread_up_to_the_limit)
{
    limit_threads(6);
    /* The second round finds the threads asleep. */
    for (int round = 0; round < 2; round++) {
        struct record records[10] = {0};
        gate_open = false;
        at_gate = 0;
        for (int i = 0; i < 10; i++)
            start(wait_at_gate, &records[i]);
        WAIT_UNTIL(at_gate >= 6);
        sleep_ms(20);
        ck_assert_int_eq(at_gate, 6);
        gate_open = true;
        ck_ok(rota_loop_run(loop));
        for (int i = 0; i < 10; i++)
            assert_ran(&records[i], true);
        sleep_ms(10);
    }
    ck_assert_int_eq(rota_pool_configure(loop, &(rota_pool_options){.job_threads = 2}), -EBUSY);
}
END_TEST

static int open_gate(void *arg)
{
    gate_open = true;
    return count_run(arg);
}

START_TEST(a_job_that_blocks_among_trivial_ones_holds_up_no_other)
{
    enum { JOBS = 2000, BLOCKER = JOBS - 100, ROUNDS = 20 };
    static struct record records[JOBS];
    limit_threads(2);
    for (int round = 0; round < ROUNDS; round++) {
        gate_open = false;
        for (int i = 0; i < JOBS; i++) {
            records[i] = (struct record){0};
            start(i == BLOCKER ? wait_at_gate : i == JOBS - 1 ? open_gate : count_run, &records[i]);
        }
        ck_ok(rota_loop_run(loop));
        for (int i = 0; i < JOBS; i++)
            assert_ran(&records[i], true);
    }
}
END_TEST

START_TEST(a_waiting_job_is_cancelled_without_a_free_thread)
{
    struct record records[4] = {0};
    limit_threads(1);
    start(wait_at_gate, &records[0]);
    for (int i = 1; i < 4; i++)
        start(count_run, &records[i]);
    ck_ok(rota_job_cancel(records[2].job));
    ck_ok(rota_job_cancel(records[2].job));
    ck_assert_int_eq(reports, 0);
    RUN_UNTIL(reports == 1);
    gate_open = true;
    ck_ok(rota_loop_run(loop));
    for (int i = 0; i < 4; i++)
        assert_ran(&records[i], i != 2);
}
END_TEST

START_TEST(running_work_is_asked_to_stop)
{
    struct record record = {0};
    start(wait_for_stop, &record);
    WAIT_UNTIL(at_gate);
    ck_assert_int_eq(rota_job_cancel(record.job), 1);
    ck_ok(rota_loop_run(loop));
    assert_ran(&record, true);
}
END_TEST

START_TEST(cancels_that_race_with_the_threads_tell_the_truth)
{
    enum { COUNT = 20000 };
    static struct record records[COUNT];
    static bool withdrawn[COUNT];
    unsigned seed = 1;
    for (int i = 0; i < COUNT; i++) {
        start(count_run, &records[i]);
        int victim = i - rand_r(&seed) % 8;
        if (victim >= 0 && rand_r(&seed) % 3 == 0 && rota_job_cancel(records[victim].job) == 0)
            withdrawn[victim] = true;
        if (rand_r(&seed) % 100 == 0)
            rota_loop_step(loop, rota_ms(1));
    }
    ck_ok(rota_loop_run(loop));
    for (int i = 0; i < COUNT; i++)
        assert_ran(&records[i], !withdrawn[i]);
}
END_TEST

static void start_next(rota_loop *unused, int status, void *arg)
{
    (void)unused;
    if (status == 7 && ++reports < 3000)
        rota_job_start(loop, count_run, start_next, arg, NULL);
}

START_TEST(a_chain_of_jobs_loses_no_wake_up_and_allocates_nothing)
{
    struct record record = {0};
    ck_ok(rota_job_start(loop, count_run, start_next, &record, NULL));
    RUN_UNTIL(reports > 1);
    size_t before = allocations_made();
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(record.runs, 3000);
    ck_assert_uint_eq(allocations_made(), before);
}
END_TEST

START_TEST(freeing_the_loop_waits_for_running_work_and_cancels_the_rest)
{
    struct record records[3] = {0};
    limit_threads(1);
    for (int i = 0; i < 3; i++)
        start(wait_for_stop, &records[i]);
    WAIT_UNTIL(at_gate);
    free_loop();
    for (int i = 0; i < 3; i++)
        assert_ran(&records[i], i == 0);
}
END_TEST

static int check_signals(void *arg)
{
    return signals_are_blocked() ? count_run(arg) : 0;
}

START_TEST(the_pool_takes_none_of_the_programs_signals)
{
    struct record record = {0};
    start(check_signals, &record);
    ck_assert(!signals_are_blocked());
    ck_ok(rota_loop_run(loop));
    assert_ran(&record, true);
}
END_TEST

START_TEST(a_job_holds_a_virtual_clock_still)
{
    struct record record = {0};
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_VIRTUAL});
    ck_ok(rota_timer_start(loop, rota_seconds(60), note_arg, (void *)"timer", NULL));
    start(wait_at_gate, &record);
    run_for_ms(20);
    ck_assert_int_eq(rota_now(loop).ns, 0);
    gate_open = true;
    ck_ok(rota_loop_run(loop));
    assert_ran(&record, true);
    ck_assert_str_eq(notes(), "timer");
}
END_TEST

static int fail_work(void *arg)
{
    (void)arg;
    return -ENOENT;
}

static rota_value await_jobs(rota_loop *own, void *arg)
{
    struct record *records = arg;
    ck_assert_int_eq(rota_await(rota_job_start_async(own, count_run, &records[0]), NULL), 7);
    ck_assert_int_eq(rota_await(rota_job_start_async(own, fail_work, NULL), NULL), -ENOENT);
    ck_assert_int_eq(rota_await(rota_job_start_async(own, NULL, NULL), NULL), -EINVAL);
    rota_promise endless = rota_job_start_async(own, wait_for_stop, &records[1]);
    ck_assert_int_eq(rota_await(rota_timeout(endless, rota_ms(5)), NULL), -ETIMEDOUT);
    note("done");
    return rota_result(0);
}

START_TEST(a_job_can_be_awaited_and_a_timeout_cancels_it)
{
    struct record records[2] = {0};
    rota_promise_drop(rota_async(loop, await_jobs, records));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "done");
}
END_TEST

static struct record forked[2];

static void jobs_are_cancelled(void)
{
    REQUIRE(rota_job_start(loop, count_run, NULL, NULL, NULL) == -ECHILD);
    REQUIRE(rota_job_cancel(forked[1].job) == -ECHILD);
    free_loop();
    REQUIRE(reports == 2 && forked[0].status == -ECANCELED && forked[1].status == -ECANCELED);
    REQUIRE(bytes_allocated() == 0);
}

START_TEST(a_forked_child_sees_its_jobs_cancelled)
{
    limit_threads(1);
    start(wait_at_gate, &forked[0]);
    start(count_run, &forked[1]);
    WAIT_UNTIL(at_gate);
    let_threads_rest();
    run_in_child(jobs_are_cancelled);
    gate_open = true;
    ck_ok(rota_loop_run(loop));
    assert_ran(&forked[0], true);
    assert_ran(&forked[1], true);
}
END_TEST

START_TEST(any_allocation_may_fail)
{
    for (size_t n = 1;; n++) {
        struct record record = {0};
        remake_loop((rota_loop_options){0});
        fail_allocation(n);
        int error = rota_job_start(loop, count_run, record_status, &record, NULL);
        bool failed = allocation_failed();
        fail_allocation(0);
        ck_assert_int_eq(error, failed ? -ENOMEM : 0);
        ck_ok(rota_loop_run(loop));
        ck_assert_int_eq(record.reports, !failed);
        if (!failed)
            break;
    }
}
END_TEST

void add_tests(void)
{
    add_test(a_job_keeps_the_loop_alive_and_reports_its_result);
    add_plain_test(bad_arguments_are_refused);
    add_test(idle_loops_have_no_threads);
    add_test(blocked_jobs_get_every_thread_up_to_the_limit);
    add_test(a_job_that_blocks_among_trivial_ones_holds_up_no_other);
    add_test(a_waiting_job_is_cancelled_without_a_free_thread);
    add_test(running_work_is_asked_to_stop);
    add_test(cancels_that_race_with_the_threads_tell_the_truth);
    add_test(a_chain_of_jobs_loses_no_wake_up_and_allocates_nothing);
    add_test(freeing_the_loop_waits_for_running_work_and_cancels_the_rest);
    add_plain_test(the_pool_takes_none_of_the_programs_signals);
    add_test(a_job_holds_a_virtual_clock_still);
    add_test(a_job_can_be_awaited_and_a_timeout_cancels_it);
    add_test(a_forked_child_sees_its_jobs_cancelled);
    add_test(any_allocation_may_fail);
}
