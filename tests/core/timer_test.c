/* Timers: their handles, the clamps, and real time. */
#include "tests/support/core.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

static rota_timer timer;
static int remaining;
static int64_t last_ns;

/* Notes the milliseconds since the last such note. */
static void note_gap(rota_loop *running, void *unused)
{
    (void)unused;
    char text[32];
    int64_t now = rota_now(running).ns;
    snprintf(text, sizeof text, "%g", (double)(now - last_ns) / MS);
    last_ns = now;
    note(text);
}

START_TEST(a_delay_under_a_millisecond_is_a_millisecond)
{
    const int64_t delays[] = {INT64_MIN, -1, 0, 1, MS - 1, MS, MS + MS / 2};
    use_clock(ROTA_CLOCK_VIRTUAL);
    for (int i = 0; i < COUNT_OF(delays); i++) {
        ck_ok(rota_timer_start(loop, (rota_duration){delays[i]}, note_gap, NULL, NULL));
        ck_ok(rota_loop_run(loop));
    }
    ck_assert_str_eq(notes(), "1 1 1 1 1 1 1.5");
}
END_TEST

enum link { NEW_TIMER, RESTART, INTERVAL, THROUGH_TICK, THROUGH_MICROTASK, THROUGH_IMMEDIATE };

static enum link link_kind;
static rota_duration link_delay;
static rota_fn on_link;

static void start_link(rota_loop *running, void *unused)
{
    ck_ok(rota_timer_start(running, link_delay, on_link, unused, &timer));
}

static void on_link(rota_loop *running, void *unused)
{
    note_gap(running, unused);
    if (--remaining == 0)
        ck_ok(rota_timer_cancel(timer));
    else if (link_kind == NEW_TIMER)
        start_link(running, unused);
    else if (link_kind == RESTART)
        ck_ok(rota_timer_restart(timer, link_delay));
    else if (link_kind == THROUGH_TICK)
        ck_ok(rota_next_tick(running, start_link, unused));
    else if (link_kind == THROUGH_MICROTASK)
        ck_ok(rota_microtask(running, start_link, unused));
    else if (link_kind == THROUGH_IMMEDIATE)
        ck_ok(rota_immediate_start(running, start_link, unused, NULL));
}

static void run_chain(int kind, rota_duration delay, int length, bool no_clamp)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_VIRTUAL, .no_nested_clamp = no_clamp});
    link_kind = (enum link)kind;
    link_delay = delay;
    remaining = length;
    if (link_kind == INTERVAL)
        ck_ok(rota_timer_repeat(loop, delay, on_link, NULL, &timer));
    else
        start_link(loop, NULL);
    ck_ok(rota_loop_run(loop));
}

START_TEST(the_seventh_timer_of_a_chain_is_the_first_to_be_clamped)
{
    run_chain(_i, rota_ms(0), 9, false);
    ck_assert_str_eq(notes(), "1 1 1 1 1 1 4 4 4");
}
END_TEST

START_TEST(a_chain_of_any_length_stays_clamped)
{
    run_chain(_i, rota_ms(3), 600, false);
    ck_assert_int_eq(rota_now(loop).ns, (6 * 3 + 594 * 4) * MS);
}
END_TEST

START_TEST(the_clamp_leaves_longer_delays_alone)
{
    run_chain(_i, rota_us(4500), 8, false);
    ck_assert_str_eq(notes(), "4.5 4.5 4.5 4.5 4.5 4.5 4.5 4.5");
}
END_TEST

START_TEST(an_option_turns_off_the_clamp_but_not_the_minimum)
{
    run_chain(_i, rota_ms(0), 9, true);
    ck_assert_str_eq(notes(), "1 1 1 1 1 1 1 1 1");
}
END_TEST

START_TEST(any_other_callback_resets_the_nesting)
{
    run_chain(THROUGH_TICK + _i, rota_ms(0), 9, false);
    ck_assert_str_eq(notes(), "1 1 1 1 1 1 1 1 1");
}
END_TEST

static void work_for(rota_loop *running, void *ns)
{
    last_ns = rota_now(running).ns;
    REQUIRE(rota_advance_clock(running, (rota_duration){*(int64_t *)ns}) == 0);
    if (--remaining == 0)
        ck_ok(rota_timer_cancel(timer));
}

START_TEST(work_does_not_lengthen_a_period)
{
    int64_t work = 3 * MS;
    use_clock(ROTA_CLOCK_VIRTUAL);
    remaining = 500;
    ck_ok(rota_timer_repeat(loop, rota_ms(10), work_for, &work, &timer));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(last_ns, 5000 * MS);
}
END_TEST

START_TEST(an_interval_that_overruns_takes_one_run_a_turn)
{
    int64_t work = 25 * MS;
    use_clock(ROTA_CLOCK_MANUAL);
    remaining = 10;
    ck_ok(rota_timer_repeat(loop, rota_ms(10), work_for, &work, &timer));
    ck_ok(rota_advance_clock(loop, rota_ms(10)));
    step_now();
    ck_assert_int_eq(remaining, 9);
    step_now();
    ck_assert_int_eq(remaining, 8);
}
END_TEST

static void advance_and_step(int64_t ms)
{
    ck_ok(rota_advance_clock(loop, rota_ms(ms)));
    step_now();
}

START_TEST(an_interval_never_catches_up)
{
    use_clock(ROTA_CLOCK_MANUAL);
    ck_ok(rota_timer_repeat(loop, rota_ms(10), note_gap, NULL, NULL));
    advance_and_step(95);
    for (int i = 0; i < 25; i++)
        advance_and_step(1);
    ck_assert_str_eq(notes(), "95 10 10");
}
END_TEST

START_TEST(a_restart_counts_from_now_and_sets_the_period)
{
    use_clock(ROTA_CLOCK_MANUAL);
    ck_ok(rota_timer_repeat(loop, rota_ms(10), note_gap, NULL, &timer));
    advance_and_step(9);
    ck_ok(rota_timer_restart(timer, rota_ms(20)));
    for (int i = 0; i < 41; i++)
        advance_and_step(1);
    ck_ok(rota_timer_restart(timer, rota_ms(2)));
    for (int i = 0; i < 4; i++)
        advance_and_step(1);
    ck_assert_str_eq(notes(), "29 20 3 2");
}
END_TEST

static void expect_stale(rota_timer stale)
{
    ck_assert_int_eq(rota_timer_restart(stale, rota_ms(1)), -ESTALE);
    ck_assert_int_eq(rota_timer_unref(stale), -ESTALE);
    ck_assert_int_eq(rota_timer_ref(stale), -ESTALE);
    ck_assert_int_eq(rota_timer_cancel(stale), -ESTALE);
}

START_TEST(a_stale_handle_does_not_reach_the_timer_that_took_its_place)
{
    rota_timer cancelled;
    expect_stale((rota_timer){0});
    expect_stale((rota_timer){loop, 0});
    ck_ok(rota_timer_start(loop, rota_ms(1), must_not_run, NULL, &cancelled));
    ck_ok(rota_timer_cancel(cancelled));
    ck_ok(rota_timer_start(loop, rota_ms(1), note_arg, WORD("first"), &timer));
    expect_stale(cancelled);
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_timer_start(loop, rota_ms(1), note_arg, WORD("second"), NULL));
    expect_stale(timer);
    expect_stale((rota_timer){loop, UINT64_MAX});
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "first second");
}
END_TEST

static void replace_self(rota_loop *running, void *word)
{
    ck_ok(rota_timer_cancel(timer));
    ck_ok(rota_timer_start(running, rota_ms(1), note_arg, word, NULL));
}

START_TEST(a_timer_can_cancel_itself_and_start_another)
{
    ck_ok((_i ? rota_timer_repeat : rota_timer_start)(loop, rota_ms(1), replace_self, WORD("new"),
                                                      &timer));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "new");
}
END_TEST

struct rival {
    rota_timer timer;
    struct rival *other;
};

static void free_both(rota_loop *running, void *arg)
{
    struct rival *self = arg;
    ck_ok(rota_timer_cancel(self->other->timer));
    free(self->other);
    free(self);
    note_arg(running, WORD("ran"));
}

START_TEST(of_two_timers_that_cancel_each_other_one_runs)
{
    struct rival *rivals[] = {malloc(sizeof(struct rival)), malloc(sizeof(struct rival))};
    use_clock(ROTA_CLOCK_VIRTUAL);
    for (int i = 0; i < 2; i++) {
        rivals[i]->other = rivals[!i];
        ck_ok(rota_timer_start(loop, rota_ms(5), free_both, rivals[i], &rivals[i]->timer));
    }
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "ran");
}
END_TEST

START_TEST(an_unreferenced_timer_fires_only_while_something_else_is_alive)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_ok(rota_timer_repeat(loop, rota_ms(10), note_gap, NULL, &timer));
    ck_ok(rota_timer_unref(timer));
    ck_ok(rota_timer_unref(timer));
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_timer_start(loop, rota_ms(25), note_arg, WORD("end"), NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "10 10 end");
    ck_ok(rota_timer_ref(timer));
    ck_ok(rota_timer_ref(timer));
    ck_assert_int_eq(step_now(), 1);
    ck_ok(rota_timer_unref(timer));
    ck_ok(rota_timer_cancel(timer));
    ck_assert_int_eq(step_now(), 0);
}
END_TEST

static void check_not_early(rota_loop *running, void *due)
{
    (void)running;
    REQUIRE(monotonic_ns() >= *(int64_t *)due);
    remaining--;
}

static void start_checked(int64_t ms, int64_t *due)
{
    *due = monotonic_ns() + ms * MS;
    remaining++;
    REQUIRE(rota_timer_start(loop, rota_ms(ms), check_not_early, due, NULL) == 0);
}

START_TEST(no_timer_is_early_in_a_busy_loop)
{
    static int64_t due[1000];
    uint64_t random = 1;
    for (int i = 0; i < COUNT_OF(due); i++) {
        for (int64_t end = monotonic_ns() + (int64_t)(next_random(&random) % MS);
             monotonic_ns() < end;)
            step_now();
        start_checked(1, &due[i]);
    }
    while (step_now())
        continue;
    ck_assert_int_eq(remaining, 0);
}
END_TEST

static void sleep_then_start(rota_loop *running, void *due)
{
    (void)running;
    sleep_ms(200);
    start_checked(100, due);
}

START_TEST(a_delay_counts_from_the_call_however_stale_the_loop)
{
    int64_t due;
    sleep_then_start(loop, &due);
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_timer_start(loop, rota_ms(1), sleep_then_start, &due, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(remaining, 0);
}
END_TEST

static void restart_at_zero(rota_loop *running, void *unused)
{
    (void)running;
    (void)unused;
    ck_ok(rota_timer_restart(timer, rota_ms(0)));
    sleep_ms(5);
}

static void stop_after_three(struct probe *probe)
{
    if (probe->calls == 3)
        rota_loop_stop(loop);
}

START_TEST(a_timer_that_is_always_due_starves_neither_input_nor_a_stop)
{
    struct probe probe;
    open_probe(&probe, ROTA_READABLE);
    probe.then = stop_after_three;
    make_readable(&probe);
    ck_ok(rota_timer_start(loop, rota_ms(0), restart_at_zero, NULL, &timer));
    sleep_ms(2);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(probe.calls, 3);
    close_probe(&probe);
}
END_TEST

START_TEST(a_cancelled_timer_does_not_make_the_loop_spin)
{
    ck_ok(rota_timer_start(loop, rota_ms(5), must_not_run, NULL, &timer));
    ck_ok(rota_timer_cancel(timer));
    ck_assert_int_le(turns_until_timer(rota_ms(30)), 5);
}
END_TEST

/* A wait that was rounded down to whole milliseconds would spin through the remainder. */
START_TEST(a_fraction_of_a_millisecond_is_slept_through)
{
    for (int round = 0; round < 20; round++) {
        int64_t start = monotonic_ns();
        ck_assert_int_le(turns_until_timer(rota_us(1500)), 5);
        ck_assert_int_ge(monotonic_ns() - start, 3 * MS / 2);
    }
}
END_TEST

static volatile sig_atomic_t signals_seen;

static void count_signal(int number)
{
    (void)number;
    signals_seen++;
}

START_TEST(signals_neither_hasten_a_timer_nor_hold_it_up)
{
    int64_t due;
    struct sigaction before;
    struct itimerval every_ms = {{.tv_usec = 1000}, {.tv_usec = 1000}};
    ck_ok(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, &before));
    ck_ok(setitimer(ITIMER_REAL, &every_ms, NULL));
    start_checked(50, &due);
    int turns = 0;
    while (rota_loop_step(loop, rota_forever()) == 1)
        turns++;
    ck_ok(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
    ck_ok(sigaction(SIGALRM, &before, NULL));
    ck_assert_int_eq(remaining, 0);
    ck_assert_int_gt(signals_seen, 0);
    ck_assert_int_le(turns, signals_seen + 4);
}
END_TEST

static void close_watcher(rota_watcher watcher, int events, void *arg)
{
    (void)events, (void)arg;
    ck_ok(rota_watcher_close(watcher));
}

START_TEST(the_loop_can_sleep_towards_a_timer_a_century_away)
{
    const rota_duration century = rota_ms(INT64_C(36525) * 86400 * 1000);
    int ends[2];
    ck_ok(pipe(ends));
    ck_ok(rota_timer_start(loop, century, note_arg, (void *)"early", NULL));
    rota_watcher_options options = {.on_ready = close_watcher};
    ck_ok(rota_watch(loop, ends[1], ROTA_WRITABLE, &options, NULL, NULL));
    ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
    ck_assert_str_eq(notes(), "");
    close(ends[0]);
    close(ends[1]);
}
END_TEST

void add_tests(void)
{
    add_test(the_loop_can_sleep_towards_a_timer_a_century_away);
    add_test(a_delay_under_a_millisecond_is_a_millisecond);
    add_loop_test(the_seventh_timer_of_a_chain_is_the_first_to_be_clamped, INTERVAL + 1);
    add_loop_test(a_chain_of_any_length_stays_clamped, INTERVAL + 1);
    add_loop_test(the_clamp_leaves_longer_delays_alone, INTERVAL + 1);
    add_loop_test(an_option_turns_off_the_clamp_but_not_the_minimum, INTERVAL + 1);
    add_loop_test(any_other_callback_resets_the_nesting, 3);
    add_test(work_does_not_lengthen_a_period);
    add_test(an_interval_that_overruns_takes_one_run_a_turn);
    add_test(an_interval_never_catches_up);
    add_test(a_restart_counts_from_now_and_sets_the_period);
    add_test(a_stale_handle_does_not_reach_the_timer_that_took_its_place);
    add_loop_test(a_timer_can_cancel_itself_and_start_another, 2);
    add_test(of_two_timers_that_cancel_each_other_one_runs);
    add_test(an_unreferenced_timer_fires_only_while_something_else_is_alive);
    add_test(no_timer_is_early_in_a_busy_loop);
    add_test(a_delay_counts_from_the_call_however_stale_the_loop);
    add_test(a_timer_that_is_always_due_starves_neither_input_nor_a_stop);
    add_test(a_cancelled_timer_does_not_make_the_loop_spin);
    add_test(a_fraction_of_a_millisecond_is_slept_through);
    add_test(signals_neither_hasten_a_timer_nor_hold_it_up);
}
