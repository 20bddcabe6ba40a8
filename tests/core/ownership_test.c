/* Who may use a loop: threads, signal handlers and forked children. */
#include "tests/support/core.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { STOP_ROUNDS = 5000 };

static struct probe probe;
static rota_timer timer;
static atomic_int stops_wanted;

static void keep_alive(void)
{
    ck_ok(rota_timer_start(loop, rota_seconds(3600), must_not_run, NULL, &timer));
}

static void stop_on_signal(int number)
{
    (void)number;
    rota_loop_stop(loop); // NOLINT(bugprone-signal-handler): documented as safe
}

START_TEST(a_signal_handler_stops_a_long_wait)
{
    struct sigaction action = {.sa_handler = stop_on_signal, .sa_flags = _i ? SA_RESTART : 0};
    struct sigaction before;
    keep_alive();
    ck_ok(sigaction(SIGALRM, &action, &before));
    int64_t start = monotonic_ns();
    ck_ok(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_ge(monotonic_ns() - start, 20 * MS);
    ck_ok(sigaction(SIGALRM, &before, NULL));
}
END_TEST

static void spin_up_to(uint64_t ns, uint64_t *random)
{
    for (int64_t end = monotonic_ns() + (int64_t)(next_random(random) % ns); monotonic_ns() < end;)
        continue;
}

/* Stops the loop whenever asked, at once or a moment later, until it is asked for -1. */
static void *stop_on_request(void *target)
{
    uint64_t random = 1;
    for (int done = 0, wanted; (wanted = stops_wanted) >= 0;) {
        if (wanted == done) {
            sched_yield();
            continue;
        }
        spin_up_to(1000, &random);
        done++;
        rota_loop_stop(target);
    }
    return NULL;
}

static void race_with_stops(void (*await_stop)(void))
{
    pthread_t thread;
    uint64_t random = 2;
    keep_alive();
    ck_ok(pthread_create(&thread, NULL, stop_on_request, loop));
    for (int64_t end = monotonic_ns() + 500 * MS;
         stops_wanted < STOP_ROUNDS && monotonic_ns() < end;) {
        stops_wanted++;
        spin_up_to(1000, &random);
        await_stop();
    }
    stops_wanted = -1;
    /* The stopping thread may still be inside its last call. */
    free_loop();
    ck_ok(pthread_join(thread, NULL));
}

static void run_until_stopped(void)
{
    REQUIRE(rota_loop_run(loop) == 0);
}

START_TEST(no_stop_from_another_thread_is_lost)
{
    race_with_stops(run_until_stopped);
}
END_TEST

static void host_until_stopped(void)
{
    struct pollfd host = {.fd = rota_loop_fd(loop), .events = POLLIN};
    while (rota_loop_timeout(loop) != 0)
        REQUIRE(poll(&host, 1, 10000) == 1);
    run_until_stopped();
}

START_TEST(no_stop_is_lost_on_an_embedded_loop)
{
    skip_on_libkqueue("libkqueue's descriptor never polls readable");
    race_with_stops(host_until_stopped);
}
END_TEST

static void set_up_loop(void)
{
    remake_loop((rota_loop_options){0});
    open_probe(&probe, ROTA_READABLE);
    probe.then = take_byte;
    make_readable(&probe);
    ck_ok(rota_timer_start(loop, rota_ms(5), stop_loop, NULL, NULL));
}

static void run_until_read(void)
{
    run_until_stopped();
    ck_assert_int_eq(probe.calls, 1);
}

START_TEST(one_thread_sets_up_a_second_runs_and_a_third_frees)
{
    if (_i == 0) {
        set_up_loop();
        run_on_thread(run_until_read);
    } else {
        run_on_thread(set_up_loop);
        run_until_read();
    }
    run_on_thread(free_loop);
    ck_assert_int_eq(probe.status, -ECANCELED);
    close_probe(&probe);
}
END_TEST

static void be_refused(void)
{
    ck_assert_int_eq(rota_loop_run(loop), -EPERM);
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), -EPERM);
}

START_TEST(only_the_first_thread_to_run_a_loop_may_run_it)
{
    step_now();
    run_on_thread(be_refused);
    ck_ok(rota_immediate_start(loop, note_arg, WORD("still runs"), NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "still runs");
}
END_TEST

static rota_stream stream;
static rota_promise promise;

static void expect_refusals(int error)
{
    ck_assert_int_eq(rota_loop_run(loop), error);
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), error);
    ck_assert_int_eq(rota_loop_fd(loop), error);
    ck_assert_int_eq(rota_next_tick(loop, must_not_run, NULL), error);
    ck_assert_int_eq(rota_immediate_start(loop, must_not_run, NULL, NULL), error);
    ck_assert_int_eq(rota_prepare_start(loop, must_not_run, NULL, NULL), error);
    ck_assert_int_eq(rota_timer_start(loop, rota_ms(1), must_not_run, NULL, NULL), error);
    ck_assert_int_eq(rota_timer_restart(timer, rota_ms(1)), error);
    ck_assert_int_eq(rota_timer_cancel(timer), error);
}

static void call_from_wrong_thread(void)
{
    expect_refusals(-EPERM);
    ck_assert_int_eq(rota_stream_write(stream, "wrong", 5), -EPERM);
    ck_assert_int_eq(rota_stream_printf(stream, "wrong"), -EPERM);
    ck_assert_int_eq(rota_stream_pause(stream), -EPERM);
    ck_assert_int_eq(rota_stream_abort(stream), -EPERM);
    ck_assert_int_eq(rota_promise_drop(rota_stream_write_async(stream, "wrong", 5)), -EPERM);
    ck_assert_int_eq(rota_await(rota_stream_read(stream, 1), NULL), -EPERM);
    ck_assert_int_eq(rota_promise_drop(promise), -EPERM);
}

static void try_to_free(void)
{
    rota_loop_free(loop);
}

static void let_another_thread_call(rota_loop *unused, void *is_running)
{
    (void)unused;
    run_on_thread(call_from_wrong_thread);
    if (is_running)
        run_on_thread(try_to_free);
}

/* Once from a callback, and once between the steps of an embedded loop. */
START_TEST(calls_from_another_thread_are_refused_and_change_nothing)
{
    int fds[2];
    ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    ck_ok(rota_stream_adopt(loop, fds[0], NULL, NULL, &stream));
    keep_alive();
    promise = rota_sleep(loop, rota_seconds(3600));
    ck_ok(rota_stream_write(stream, "a", 1));
    if (_i == 0)
        ck_ok(rota_immediate_start(loop, let_another_thread_call, loop, NULL));
    step_now();
    if (_i == 1)
        let_another_thread_call(loop, NULL);
    ck_ok(rota_stream_write(stream, "b", 1));
    step_now();
    char sent[8] = "";
    ck_assert_int_eq(read(fds[1], sent, sizeof sent - 1), 2);
    ck_assert_str_eq(sent, "ab");
    ck_ok(rota_timer_cancel(timer));
    ck_ok(rota_promise_drop(promise));
    close(fds[1]);
}
END_TEST

static void run_briefly(void)
{
    rota_loop_stop(loop);
    ck_ok(rota_loop_run(loop));
}

START_TEST(a_loop_whose_run_has_returned_may_be_tidied_from_another_thread)
{
    keep_alive();
    run_on_thread(run_briefly);
    ck_ok(rota_timer_cancel(timer));
    ck_assert_int_eq(rota_loop_run(loop), -EPERM);
}
END_TEST

static void use_inherited_loop(void)
{
    expect_refusals(-ECHILD);
    ck_assert_int_eq(rota_watcher_set_events(probe.watcher, 0), -ECHILD);
    ck_assert_int_eq(rota_watcher_close(probe.watcher), -ECHILD);
    rota_loop_stop(loop);
}

static void replace_inherited_loop(void)
{
    free_loop();
    ck_assert_int_eq(probe.closes, 1);
    ck_assert_int_eq(probe.status, -ECANCELED);
    ck_assert_uint_eq(bytes_allocated(), 0);
    remake_loop((rota_loop_options){0});
    ck_assert_int_le(turns_until_timer(rota_ms(10)), 4);
}

START_TEST(a_child_cannot_use_or_disturb_the_loop_that_it_inherits)
{
    keep_alive();
    open_probe(&probe, ROTA_READABLE);
    probe.then = take_byte;
    if (_i)
        step_now();
    run_in_child(use_inherited_loop);
    run_in_child(replace_inherited_loop);
    ck_assert_int_le(turns_until_timer(rota_ms(10)), 4);
    make_readable(&probe);
    RUN_UNTIL(probe.calls == 1);
    close_probe(&probe);
}
END_TEST

static void fork_here(rota_loop *running, void *child)
{
    (void)running;
    *(pid_t *)child = fork();
}

START_TEST(a_child_forked_in_a_callback_leaves_the_run_with_an_error)
{
    pid_t child = -1;
    int status;
    open_probe(&probe, ROTA_READABLE);
    probe.then = take_byte;
    make_readable(&probe);
    ck_ok(rota_timer_start(loop, rota_ms(1), fork_here, &child, NULL));
    sleep_ms(2);
    int result = rota_loop_step(loop, rota_ms(0));
    if (child == 0)
        _exit(result != -ECHILD || probe.calls != 0);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_ok(status);
    RUN_UNTIL(probe.calls == 1);
    close_probe(&probe);
}
END_TEST

START_TEST(the_rest_of_a_turn_that_forks_is_the_parents)
{
    pid_t child = -1;
    int status;
    int calls = 0;
    ck_ok(rota_timer_start(loop, rota_ms(1), fork_here, &child, NULL));
    ck_ok(rota_timer_start(loop, rota_ms(1), count_call, &calls, NULL));
    ck_ok(rota_immediate_start(loop, count_call, &calls, NULL));
    sleep_ms(2);
    rota_loop_step(loop, rota_ms(0));
    if (child == 0)
        _exit(calls);
    ck_assert_int_eq(calls, 2);
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
}
END_TEST

void add_tests(void)
{
    add_test(the_rest_of_a_turn_that_forks_is_the_parents);
    add_loop_test(a_signal_handler_stops_a_long_wait, 2);
    add_test(no_stop_from_another_thread_is_lost);
    add_test(no_stop_is_lost_on_an_embedded_loop);
    add_loop_test(one_thread_sets_up_a_second_runs_and_a_third_frees, 2);
    add_test(only_the_first_thread_to_run_a_loop_may_run_it);
    add_loop_test(calls_from_another_thread_are_refused_and_change_nothing, 2);
    add_test(a_loop_whose_run_has_returned_may_be_tidied_from_another_thread);
    add_loop_test(a_child_cannot_use_or_disturb_the_loop_that_it_inherits, 2);
    add_test(a_child_forked_in_a_callback_leaves_the_run_with_an_error);
}
