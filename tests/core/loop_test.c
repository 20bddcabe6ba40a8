/* Making, running, stopping and freeing a loop. */
#include "tests/support/core.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

static int failure_to_make(rota_loop_options options)
{
    rota_loop *other = loop;
    options.allocator = counting_allocator;
    int error = rota_loop_new(&options, &other);
    ck_assert_ptr_null(other);
    return error;
}

static void expect_backend(const char *option, const char *expected)
{
    remake_loop((rota_loop_options){.backend = option});
    ck_assert_str_eq(rota_loop_backend(loop), expected);
}

START_TEST(options_may_be_null)
{
    rota_loop *other;
    ck_ok(rota_loop_new(NULL, &other));
    ck_ok(rota_loop_run(other));
    rota_loop_free(other);
}
END_TEST

START_TEST(bad_options_are_refused)
{
    ck_assert_int_eq(rota_loop_new(NULL, NULL), -EINVAL);
    ck_assert_int_eq(failure_to_make((rota_loop_options){.clock = (rota_clock)3}), -EINVAL);
    ck_assert_int_eq(failure_to_make((rota_loop_options){.spin = rota_us(-1)}), -EINVAL);
    ck_assert_int_eq(failure_to_make((rota_loop_options){.reserved[6] = 1}), -ENOTSUP);
    ck_assert_int_eq(failure_to_make((rota_loop_options){.backend = "select"}), -ROTA_EBACKEND);
}
END_TEST

START_TEST(the_environment_chooses_the_backend)
{
    ck_assert_str_eq(rota_loop_backend(loop), getenv("ROTA_BACKEND"));
    ck_assert_ptr_null(rota_loop_fallback_reason(loop));
    setenv("ROTA_BACKEND", "select", 1);
    ck_assert_int_eq(failure_to_make((rota_loop_options){0}), -ROTA_EBACKEND);
}
END_TEST

START_TEST(the_option_overrides_the_environment_in_any_letter_case)
{
    const char *name = rota_loop_backend(loop);
    char upper[16] = "";
    for (size_t i = 0; name[i]; i++)
        upper[i] = (char)toupper((unsigned char)name[i]);
    setenv("ROTA_BACKEND", "select", 1);
    expect_backend(name, name);
    expect_backend(upper, name);
}
END_TEST

START_TEST(the_default_is_the_best_backend_or_has_a_reason)
{
    unsetenv("ROTA_BACKEND");
    remake_loop((rota_loop_options){0});
    const char *best = rota_loop_backend(loop);
    ck_assert_int_eq(strcmp(best, rota_backend_name(0)) == 0, !rota_loop_fallback_reason(loop));
    expect_backend("auto", best);
    setenv("ROTA_BACKEND", "", 1);
    expect_backend(NULL, best);
    ck_assert_ptr_null(rota_backend_name(SIZE_MAX));
}
END_TEST

START_TEST(a_missing_loop_is_an_error)
{
    ck_assert_int_eq(rota_loop_run(NULL), -EINVAL);
    ck_assert_int_eq(rota_loop_step(NULL, rota_ms(0)), -EINVAL);
    ck_assert_int_eq(rota_loop_fd(NULL), -EINVAL);
    ck_assert_int_eq(rota_advance_clock(NULL, rota_ms(1)), -EINVAL);
    ck_assert_int_eq(rota_next_tick(NULL, must_not_run, NULL), -EINVAL);
    ck_assert_int_eq(rota_microtask(NULL, must_not_run, NULL), -EINVAL);
    ck_assert_int_eq(rota_timer_start(NULL, rota_ms(1), must_not_run, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_immediate_start(NULL, must_not_run, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_prepare_start(NULL, must_not_run, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_watch(NULL, 1, ROTA_WRITABLE, &probe_options, NULL, NULL), -EINVAL);
    ck_assert_ptr_null(rota_loop_backend(NULL));
    ck_assert_ptr_null(rota_loop_fallback_reason(NULL));
    ck_assert_int_eq(rota_loop_timeout(NULL), 0);
    rota_loop_stop(NULL);
    rota_loop_free(NULL);
}
END_TEST

START_TEST(a_missing_callback_is_an_error)
{
    ck_assert_int_eq(rota_next_tick(loop, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_microtask(loop, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_timer_start(loop, rota_ms(1), NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_timer_repeat(loop, rota_ms(1), NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_immediate_start(loop, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_prepare_start(loop, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(step_now(), 0);
}
END_TEST

START_TEST(an_empty_loop_does_not_wait)
{
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 0);
}
END_TEST

START_TEST(a_step_waits_for_its_limit)
{
    ck_ok(rota_timer_start(loop, rota_seconds(3600), must_not_run, NULL, NULL));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(-1)), 1);
    int64_t start = monotonic_ns();
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(20)), 1);
    ck_assert_int_ge(monotonic_ns() - start, 20 * MS);
}
END_TEST

START_TEST(a_step_does_not_wait_once_a_callback_has_run)
{
    int calls = 0;
    ck_ok(rota_timer_start(loop, rota_seconds(3600), must_not_run, NULL, NULL));
    ck_ok(rota_next_tick(loop, count_call, &calls));
    ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
    ck_ok(rota_timer_start(loop, rota_ms(1), count_call, &calls, NULL));
    sleep_ms(2);
    ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
    ck_assert_int_eq(calls, 2);
}
END_TEST

START_TEST(an_idle_loop_sleeps)
{
    struct probe probe;
    open_probe(&probe, ROTA_READABLE);
    ck_assert_int_le(turns_until_timer(rota_ms(50)), 4);
    close_probe(&probe);
}
END_TEST

START_TEST(a_spinning_loop_keeps_time_and_hears_events)
{
    struct probe probe;
    remake_loop((rota_loop_options){.spin = rota_seconds(3600)});
    open_probe(&probe, ROTA_READABLE);
    ck_assert_int_le(turns_until_timer(rota_ms(5)), 4);
    make_readable(&probe);
    ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
    ck_assert_int_eq(probe.calls, 1);
    close_probe(&probe);
}
END_TEST

START_TEST(a_stop_lets_the_turn_finish_and_the_loop_run_again)
{
    use_clock(ROTA_CLOCK_MANUAL);
    ck_ok(rota_timer_start(loop, rota_ms(1), stop_loop, NULL, NULL));
    ck_ok(rota_timer_start(loop, rota_ms(2), note_arg, WORD("later"), NULL));
    ck_ok(rota_immediate_start(loop, note_arg, WORD("immediate"), NULL));
    ck_ok(rota_advance_clock(loop, rota_ms(1)));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "immediate");
    ck_ok(rota_advance_clock(loop, rota_ms(1)));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "immediate later");
}
END_TEST

START_TEST(a_stop_before_the_run_ends_that_run_only)
{
    ck_ok(rota_immediate_start(loop, note_arg, WORD("immediate"), NULL));
    ck_ok(rota_next_tick(loop, note_arg, WORD("tick")));
    rota_loop_stop(loop);
    rota_loop_stop(loop);
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "tick");
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "tick immediate");
}
END_TEST

static void run_again(rota_loop *running, void *word)
{
    ck_assert_int_eq(rota_loop_run(running), -EBUSY);
    ck_assert_int_eq(rota_loop_step(running, rota_ms(0)), -EBUSY);
    note(word);
}

START_TEST(a_callback_cannot_run_its_own_loop)
{
    ck_ok(rota_immediate_start(loop, run_again, WORD("refused"), NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "refused");
}
END_TEST

static void run_another_loop(rota_loop *running, void *word)
{
    rota_loop *inner;
    ck_ok(rota_loop_new(NULL, &inner));
    ck_ok(rota_next_tick(running, note_arg, word));
    ck_ok(rota_timer_start(inner, rota_ms(1), note_arg, WORD("inner"), NULL));
    ck_ok(rota_loop_run(inner));
    rota_loop_free(inner);
}

START_TEST(a_callback_can_run_another_loop)
{
    ck_ok(rota_immediate_start(loop, run_another_loop, WORD("outer"), NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "inner outer");
}
END_TEST

static void start_one_of_everything(struct probe *probe)
{
    open_probe(probe, ROTA_READABLE);
    step_now();
    make_readable(probe);
    ck_ok(rota_timer_start(loop, rota_ms(1), must_not_run, NULL, NULL));
    ck_ok(rota_timer_repeat(loop, rota_ms(1), must_not_run, NULL, NULL));
    ck_ok(rota_immediate_start(loop, must_not_run, NULL, NULL));
    ck_ok(rota_prepare_start(loop, must_not_run, NULL, NULL));
    ck_ok(rota_next_tick(loop, must_not_run, NULL));
    ck_ok(rota_microtask(loop, must_not_run, NULL));
}

START_TEST(freeing_drops_callbacks_and_cancels_watchers)
{
    struct probe probe;
    start_one_of_everything(&probe);
    sleep_ms(2);
    free_loop();
    ck_assert_int_eq(probe.calls, 0);
    ck_assert_int_eq(probe.status, -ECANCELED);
    close_probe(&probe);
}
END_TEST

static void start_things_while_freeing(rota_loop *dying, int status, void *timer)
{
    ck_assert_int_eq(status, -ECANCELED);
    ck_assert_int_eq(rota_next_tick(dying, must_not_run, NULL), -ECANCELED);
    ck_assert_int_eq(rota_immediate_start(dying, must_not_run, NULL, NULL), -ECANCELED);
    ck_assert_int_eq(rota_prepare_start(dying, must_not_run, NULL, NULL), -ECANCELED);
    ck_assert_int_eq(rota_timer_start(dying, rota_ms(1), must_not_run, NULL, NULL), -ECANCELED);
    ck_assert_int_eq(rota_watch(dying, 1, 0, &probe_options, NULL, NULL), -ECANCELED);
    ck_assert_int_eq(rota_loop_run(dying), -ECANCELED);
    ck_assert_int_eq(rota_timer_cancel(*(rota_timer *)timer), -ESTALE);
    rota_loop_stop(dying);
    rota_loop_free(dying);
    note("closed");
}

START_TEST(nothing_starts_in_a_loop_that_is_being_freed)
{
    rota_timer timer;
    rota_watcher_options options = {probe_options.on_ready, start_things_while_freeing};
    ck_ok(rota_timer_start(loop, rota_ms(1), must_not_run, NULL, &timer));
    ck_ok(rota_watch(loop, STDOUT_FILENO, 0, &options, &timer, NULL));
    free_loop();
    ck_assert_str_eq(notes(), "closed");
}
END_TEST

static void free_own_loop(rota_loop *running, void *unused)
{
    (void)unused;
    rota_loop_free(running);
}

START_TEST(a_loop_freed_by_its_callback_goes_when_the_run_or_step_returns)
{
    struct probe probe;
    open_probe(&probe, ROTA_READABLE);
    ck_ok(rota_timer_start(loop, rota_seconds(3600), must_not_run, NULL, NULL));
    if (_i / 2)
        ck_ok(rota_next_tick(loop, free_own_loop, NULL));
    else
        ck_ok(rota_immediate_start(loop, free_own_loop, NULL, NULL));
    ck_ok(_i % 2 ? rota_loop_run(loop) : rota_loop_step(loop, rota_forever()));
    loop = NULL;
    ck_assert_uint_eq(bytes_allocated(), 0);
    ck_assert_int_eq(probe.status, -ECANCELED);
    close_probe(&probe);
}
END_TEST

START_TEST(descriptors_close_on_exec)
{
    bool inherited[64];
    skip_on_libkqueue("libkqueue's own descriptors are inherited");
    free_loop();
    for (int fd = 0; fd < COUNT_OF(inherited); fd++)
        inherited[fd] = fcntl(fd, F_GETFD) >= 0;
    remake_loop((rota_loop_options){0});
    ck_assert(!inherited[rota_loop_fd(loop)]);
    for (int fd = 0; fd < COUNT_OF(inherited); fd++)
        ck_assert(inherited[fd] || fcntl(fd, F_GETFD) & FD_CLOEXEC);
}
END_TEST

void add_tests(void)
{
    add_test(options_may_be_null);
    add_plain_test(bad_options_are_refused);
    add_test(the_environment_chooses_the_backend);
    add_test(the_option_overrides_the_environment_in_any_letter_case);
    add_plain_test(the_default_is_the_best_backend_or_has_a_reason);
    add_plain_test(a_missing_loop_is_an_error);
    add_plain_test(a_missing_callback_is_an_error);
    add_test(an_empty_loop_does_not_wait);
    add_test(a_step_waits_for_its_limit);
    add_test(a_step_does_not_wait_once_a_callback_has_run);
    add_test(an_idle_loop_sleeps);
    add_test(a_spinning_loop_keeps_time_and_hears_events);
    add_test(a_stop_lets_the_turn_finish_and_the_loop_run_again);
    add_test(a_stop_before_the_run_ends_that_run_only);
    add_test(a_callback_cannot_run_its_own_loop);
    add_test(a_callback_can_run_another_loop);
    add_test(freeing_drops_callbacks_and_cancels_watchers);
    add_test(nothing_starts_in_a_loop_that_is_being_freed);
    add_loop_test(a_loop_freed_by_its_callback_goes_when_the_run_or_step_returns, 4);
    add_test(descriptors_close_on_exec);
}
