/* The order of a turn, the drain, immediates and prepare hooks. */
#include "tests/support/core.h"

enum { LONG_CHAIN = 1000000 };

static struct probe probe;
static int remaining;
static rota_immediate immediates[3];
static rota_prepare hooks[4];

static void note_with_drain(rota_loop *running, void *word)
{
    note(word);
    ck_ok(rota_microtask(running, note_arg, WORD("m")));
    ck_ok(rota_next_tick(running, note_arg, WORD("t")));
}

static void on_readable(rota_watcher watcher, int events, void *unused)
{
    (void)events;
    (void)unused;
    note_with_drain(watcher.loop, WORD("poll"));
    ck_ok(rota_watcher_close(watcher));
}

static void on_closed(rota_loop *running, int status, void *unused)
{
    (void)unused;
    ck_ok(status);
    note_with_drain(running, WORD("close"));
}

/* Readies `count` callbacks in each phase, last phase first, and takes one turn. */
static void take_full_turn(int count)
{
    rota_watcher_options options = {on_readable, on_closed};
    open_probe(&probe, 0);
    make_readable(&probe);
    for (int i = 0; i < count; i++) {
        ck_ok(rota_immediate_start(loop, note_with_drain, WORD("immediate"), NULL));
        ck_ok(rota_watch(loop, probe.fd, ROTA_READABLE, &options, NULL, NULL));
        ck_ok(rota_prepare_start(loop, note_with_drain, WORD("prepare"), &hooks[i]));
        ck_ok(rota_timer_start(loop, rota_ms(1), note_with_drain, WORD("timer"), NULL));
    }
    note_with_drain(loop, WORD("main"));
    ck_ok(rota_advance_clock(loop, rota_ms(1)));
    step_now();
    for (int i = 0; i < count; i++)
        ck_ok(rota_prepare_cancel(hooks[i]));
    close_probe(&probe);
}

START_TEST(phases_run_in_order_with_a_drain_after_each_callback)
{
    use_clock(ROTA_CLOCK_MANUAL);
    take_full_turn(2);
    ck_assert_str_eq(notes(), "main t m timer t m timer t m prepare t m prepare t m poll t m "
                              "poll t m immediate t m immediate t m close t m close t m");
}
END_TEST

START_TEST(an_option_drains_after_each_phase_instead)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL, .drain_per_phase = true});
    take_full_turn(2);
    ck_assert_str_eq(notes(), "main t m timer timer t t m m prepare prepare t t m m poll poll "
                              "t t m m immediate immediate t t m m close close t t m m");
}
END_TEST

START_TEST(each_queue_empties_before_the_other_has_its_turn)
{
    ck_ok(rota_microtask(loop, note_with_drain, WORD("M1")));
    ck_ok(rota_microtask(loop, note_arg, WORD("M2")));
    ck_ok(rota_next_tick(loop, note_with_drain, WORD("T1")));
    ck_ok(rota_next_tick(loop, note_arg, WORD("T2")));
    ck_assert_str_eq(notes(), "");
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "T1 T2 t M1 M2 m m t");
}
END_TEST

static void chain_ticks(rota_loop *running, void *unused)
{
    REQUIRE(probe.calls == 0);
    if (--remaining > 0)
        REQUIRE((remaining % 3 ? rota_next_tick : rota_microtask)(running, chain_ticks, unused) ==
                0);
}

START_TEST(a_million_chained_ticks_finish_before_input_in_flat_memory)
{
    open_probe(&probe, ROTA_READABLE);
    make_readable(&probe);
    remaining = LONG_CHAIN;
    ck_ok(rota_next_tick(loop, chain_ticks, NULL));
    size_t before = bytes_allocated();
    step_now();
    ck_assert_int_eq(remaining, 0);
    ck_assert_int_eq(probe.calls, 1);
    ck_assert_uint_lt(bytes_allocated(), before + 65536);
    close_probe(&probe);
}
END_TEST

static char tokens[20000];
static int tokens_queued;
static int tokens_seen;
static int (*queue_token)(rota_loop *, rota_fn *, void *);

static int queue_immediate(rota_loop *running, rota_fn *fn, void *arg)
{
    return rota_immediate_start(running, fn, arg, NULL);
}

static void queue_two_more(rota_loop *running, void *token)
{
    REQUIRE(token == &tokens[tokens_seen++]);
    for (int i = 0; i < 2 && tokens_queued < COUNT_OF(tokens); i++)
        REQUIRE(queue_token(running, queue_two_more, &tokens[tokens_queued++]) == 0);
}

START_TEST(a_queue_keeps_its_order_as_it_grows)
{
    queue_token = _i == 0 ? rota_next_tick : _i == 1 ? rota_microtask : queue_immediate;
    ck_ok(queue_token(loop, queue_two_more, &tokens[tokens_queued++]));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(tokens_seen, COUNT_OF(tokens));
}
END_TEST

static void chain_immediates(rota_loop *running, void *calls)
{
    count_call(running, calls);
    REQUIRE(rota_immediate_start(running, chain_immediates, calls, NULL) == 0);
}

START_TEST(chained_immediates_take_a_turn_each_and_starve_nothing)
{
    int calls = 0;
    open_probe(&probe, ROTA_READABLE);
    probe.then = take_byte;
    ck_ok(rota_immediate_start(loop, chain_immediates, &calls, NULL));
    for (int turn = 1; turn <= 3; turn++) {
        ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
        ck_assert_int_eq(calls, turn);
    }
    make_readable(&probe);
    ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
    ck_assert_int_eq(probe.calls, 1);
    ck_ok(rota_timer_start(loop, rota_ms(2), stop_loop, NULL, NULL));
    ck_ok(rota_loop_run(loop));
    close_probe(&probe);
}
END_TEST

static void race_timer_and_immediate(struct probe *ready)
{
    take_byte(ready);
    ck_ok(rota_timer_start(loop, rota_ms(0), note_arg, WORD("timer"), NULL));
    ck_ok(rota_immediate_start(loop, note_arg, WORD("immediate"), NULL));
    ck_ok(rota_watcher_close(ready->watcher));
    sleep_ms(2);
}

START_TEST(after_input_an_immediate_beats_a_timer)
{
    open_probe(&probe, ROTA_READABLE);
    probe.then = race_timer_and_immediate;
    make_readable(&probe);
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "immediate timer");
    close_probe(&probe);
}
END_TEST

static void cancel_next_immediate(rota_loop *running, void *word)
{
    (void)running;
    ck_assert_int_eq(rota_immediate_cancel(immediates[0]), -ESTALE);
    ck_ok(rota_immediate_cancel(immediates[1]));
    note(word);
}

START_TEST(an_immediate_can_cancel_the_next_but_not_itself)
{
    ck_ok(rota_immediate_start(loop, cancel_next_immediate, WORD("first"), &immediates[0]));
    ck_ok(rota_immediate_start(loop, must_not_run, NULL, &immediates[1]));
    ck_ok(rota_immediate_start(loop, note_arg, WORD("third"), &immediates[2]));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "first third");
}
END_TEST

START_TEST(a_stale_immediate_cancels_none_of_its_successors)
{
    int calls = 0;
    ck_assert_int_eq(rota_immediate_cancel((rota_immediate){0}), -ESTALE);
    ck_ok(rota_immediate_start(loop, must_not_run, NULL, &immediates[0]));
    ck_ok(rota_immediate_cancel(immediates[0]));
    ck_assert_int_eq(rota_immediate_cancel(immediates[0]), -ESTALE);
    ck_ok(rota_loop_run(loop));
    for (int i = 0; i < 1000; i++)
        REQUIRE(rota_immediate_start(loop, count_call, &calls, NULL) == 0);
    ck_assert_int_eq(rota_immediate_cancel(immediates[0]), -ESTALE);
    ck_assert_int_eq(rota_immediate_cancel((rota_immediate){loop, 0}), -ESTALE);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(calls, 1000);
}
END_TEST

START_TEST(a_hook_runs_in_every_turn_but_keeps_no_loop_alive_or_awake)
{
    int calls = 0;
    ck_ok(rota_prepare_start(loop, count_call, &calls, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(calls, 0);
    int turns = turns_until_timer(rota_ms(20));
    ck_assert_int_le(turns, 4);
    ck_assert_int_eq(calls, turns);
}
END_TEST

START_TEST(any_set_of_hooks_can_be_cancelled)
{
    int calls[COUNT_OF(hooks)] = {0};
    for (int i = 0; i < COUNT_OF(hooks); i++)
        ck_ok(rota_prepare_start(loop, count_call, &calls[i], &hooks[i]));
    for (int i = 0; i < COUNT_OF(hooks); i++) {
        if (_i >> i & 1)
            ck_ok(rota_prepare_cancel(hooks[i]));
    }
    step_now();
    ck_ok(rota_prepare_start(loop, note_arg, WORD("new"), NULL));
    step_now();
    ck_assert_str_eq(notes(), "new");
    for (int i = 0; i < COUNT_OF(hooks); i++) {
        ck_assert_int_eq(calls[i], _i >> i & 1 ? 0 : 2);
        ck_assert_int_eq(rota_prepare_cancel(hooks[i]), _i >> i & 1 ? -ESTALE : 0);
    }
    ck_assert_int_eq(rota_prepare_cancel((rota_prepare){0}), -ESTALE);
}
END_TEST

static void rearrange_hooks(rota_loop *running, void *word)
{
    note(word);
    ck_ok(rota_prepare_cancel(hooks[0]));
    ck_assert_int_eq(rota_prepare_cancel(hooks[0]), -ESTALE);
    ck_ok(rota_prepare_cancel(hooks[2]));
    ck_ok(rota_prepare_start(running, note_arg, WORD("d"), NULL));
}

START_TEST(a_hook_started_by_a_hook_waits_for_the_next_turn)
{
    ck_ok(rota_prepare_start(loop, rearrange_hooks, WORD("a"), &hooks[0]));
    ck_ok(rota_prepare_start(loop, note_arg, WORD("b"), &hooks[1]));
    ck_ok(rota_prepare_start(loop, must_not_run, NULL, &hooks[2]));
    step_now();
    ck_assert_str_eq(notes(), "a b");
    step_now();
    ck_assert_str_eq(notes(), "a b b d");
}
END_TEST

static void start_stopping_timer(rota_loop *running, void *hook)
{
    ck_ok(rota_prepare_cancel(*(rota_prepare *)hook));
    ck_ok(rota_timer_start(running, rota_ms(1), stop_loop, NULL, NULL));
}

START_TEST(the_poll_waits_only_for_a_timer_that_a_hook_started)
{
    ck_ok(rota_timer_start(loop, rota_seconds(3600), must_not_run, NULL, NULL));
    ck_ok(rota_prepare_start(loop, start_stopping_timer, &hooks[0], &hooks[0]));
    ck_ok(rota_loop_run(loop));
}
END_TEST

void add_tests(void)
{
    add_test(phases_run_in_order_with_a_drain_after_each_callback);
    add_test(an_option_drains_after_each_phase_instead);
    add_test(each_queue_empties_before_the_other_has_its_turn);
    add_test(a_million_chained_ticks_finish_before_input_in_flat_memory);
    add_loop_test(a_queue_keeps_its_order_as_it_grows, 3);
    add_test(chained_immediates_take_a_turn_each_and_starve_nothing);
    add_test(after_input_an_immediate_beats_a_timer);
    add_test(an_immediate_can_cancel_the_next_but_not_itself);
    add_test(a_stale_immediate_cancels_none_of_its_successors);
    add_test(a_hook_runs_in_every_turn_but_keeps_no_loop_alive_or_awake);
    add_loop_test(any_set_of_hooks_can_be_cancelled, 1 << COUNT_OF(hooks));
    add_test(a_hook_started_by_a_hook_waits_for_the_next_turn);
    add_test(the_poll_waits_only_for_a_timer_that_a_hook_started);
}
