/* A program's start and end: rota_main() and rota_on_termination(). */
#include "tests/support/harness.h"

#include <errno.h>
#include <signal.h>

static int start_timer(rota_loop *own, void *result)
{
    ck_ok(rota_timer_start(own, rota_ms(1), note_arg, (void *)"timer", NULL));
    return *(int *)result;
}

START_TEST(the_loop_runs_on_unless_the_function_fails)
{
    ck_assert_int_eq(rota_main(NULL, start_timer, &(int){-EIO}), -EIO);
    ck_assert_str_eq(notes(), "");
    ck_assert_int_eq(rota_main(NULL, start_timer, &(int){3}), 3);
    ck_assert_str_eq(notes(), "timer");
}
END_TEST

static int fail_later(rota_loop *own, void *arg)
{
    (void)arg;
    ck_ok(rota_timer_repeat(own, rota_seconds(3600), note_arg, (void *)"timer", NULL));
    return (int)rota_await(rota_timeout(rota_sleep(own, rota_seconds(60)), rota_seconds(9)), NULL);
}

START_TEST(the_function_may_await_and_its_failure_ends_the_run)
{
    rota_loop_options options = {.clock = ROTA_CLOCK_VIRTUAL};
    ck_assert_int_eq(rota_main(&options, fail_later, NULL), -ETIMEDOUT);
    ck_assert_str_eq(notes(), "");
}
END_TEST

static int wait_for_nothing(rota_loop *own, void *arg)
{
    (void)arg;
    rota_resolver resolver;
    return (int)rota_await(rota_promise_new(own, &resolver), NULL);
}

static int leave_a_rejection(rota_loop *own, void *arg)
{
    (void)arg;
    return rota_promise_drop(rota_promise_of(own, rota_result(-EIO)));
}

START_TEST(a_run_that_cannot_finish_says_why)
{
    ck_assert_int_eq(rota_main(NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_main(&(rota_loop_options){.backend = "none"}, wait_for_nothing, NULL),
                     -ROTA_EBACKEND);
    ck_assert_int_eq(rota_main(NULL, wait_for_nothing, NULL), -ECANCELED);
    ck_assert_int_eq(rota_main(NULL, leave_a_rejection, NULL), -ROTA_EUNHANDLED);
}
END_TEST

static int free_the_loop(rota_loop *own, void *arg)
{
    (void)arg;
    ck_ok(rota_timer_repeat(own, rota_seconds(3600), note_arg, (void *)"timer", NULL));
    rota_loop_free(own);
    return 3;
}

START_TEST(freeing_the_loop_only_stops_it)
{
    ck_assert_int_eq(rota_main(NULL, free_the_loop, NULL), 3);
}
END_TEST

static bool is_ignored(int number)
{
    struct sigaction action;
    ck_ok(sigaction(number, NULL, &action));
    return action.sa_handler == SIG_IGN;
}

static void ignore_both(void)
{
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
}

START_TEST(the_latest_hook_hears_one_signal_and_lets_go_of_both)
{
    ignore_both();
    ck_ok(rota_on_termination(loop, note_arg, (void *)"replaced"));
    ck_ok(rota_on_termination(loop, note_arg, (void *)"asked"));
    ck_ok(rota_loop_run(loop));
    rota_timer keeper;
    ck_ok(rota_timer_start(loop, rota_forever(), note_arg, (void *)"never", &keeper));
    raise(_i ? SIGINT : SIGTERM);
    RUN_UNTIL(*notes());
    ck_assert(is_ignored(SIGINT) && is_ignored(SIGTERM));
    raise(_i ? SIGTERM : SIGINT);
    run_for_ms(10);
    ck_assert_str_eq(notes(), "asked");
}
END_TEST

START_TEST(a_hook_that_is_removed_or_refused_leaves_the_signals_alone)
{
    ignore_both();
    ck_assert_int_eq(rota_on_termination(NULL, note_arg, NULL), -EINVAL);
    int error;
    size_t n = 0;
    do {
        ck_assert(is_ignored(SIGINT) && is_ignored(SIGTERM));
        fail_allocation(++n);
        error = rota_on_termination(loop, note_arg, (void *)"asked");
    } while (error == -ENOMEM);
    fail_allocation(0);
    ck_ok(error);
    ck_assert(!is_ignored(SIGINT) && !is_ignored(SIGTERM));
    ck_ok(rota_on_termination(loop, NULL, NULL));
    ck_assert(is_ignored(SIGINT) && is_ignored(SIGTERM));
}
END_TEST

void add_tests(void)
{
    add_test(the_loop_runs_on_unless_the_function_fails);
    add_test(the_function_may_await_and_its_failure_ends_the_run);
    add_test(a_run_that_cannot_finish_says_why);
    add_test(freeing_the_loop_only_stops_it);
    add_loop_test(the_latest_hook_hears_one_signal_and_lets_go_of_both, 2);
    add_test(a_hook_that_is_removed_or_refused_leaves_the_signals_alone);
}
