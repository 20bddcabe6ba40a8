/* Tasks, frames, idle callbacks and observers, on the virtual clock. */
#include "tests/support/outcome.h"

#include <errno.h>
#include <stdio.h>

static void note_number(const char *word, int64_t number)
{
    char text[64];
    snprintf(text, sizeof text, "%s%d", word, (int)number);
    note(text);
}

static void note_ms(rota_loop *unused, rota_duration time, void *word)
{
    (void)unused;
    note_number(word, time.ns / 1000000);
}

static void post(rota_priority priority, rota_fn *fn, const char *word)
{
    ck_ok(rota_task_post(loop, priority, fn, WORD(word), NULL));
}

static void run_expecting(const char *expected)
{
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), expected);
}

static void post_urgent(rota_loop *own, void *word)
{
    note(word);
    post(ROTA_USER_BLOCKING, note_arg, "urgent");
    ck_ok(rota_immediate_start(own, note_arg, WORD("turn"), NULL));
    ck_ok(rota_microtask(own, note_arg, WORD("drain")));
}

START_TEST(tasks_run_by_priority_each_with_a_drain)
{
    rota_task task;
    post(ROTA_BACKGROUND, note_arg, "background");
    post(ROTA_USER_VISIBLE, post_urgent, "first");
    ck_ok(rota_task_post(loop, ROTA_USER_VISIBLE, note_arg, WORD("cancelled"), &task));
    post(ROTA_USER_VISIBLE, note_arg, "second");
    post(ROTA_USER_BLOCKING, note_arg, "blocking");
    ck_ok(rota_task_cancel(task));
    ck_assert_int_eq(rota_task_cancel(task), -ESTALE);
    ck_assert_int_eq(rota_task_post(loop, (rota_priority)2, note_arg, NULL, NULL), -EINVAL);
    run_expecting("blocking first drain turn urgent second background");
}
END_TEST

static rota_value slice_work(rota_loop *own, void *arg)
{
    (void)arg;
    for (int i = 0; i < 3; i++) {
        ck_ok(rota_advance_clock(own, rota_ms(4)));
        ck_ok(rota_await(rota_yield(own, ROTA_USER_VISIBLE), NULL));
        note("slice");
    }
    return rota_result(0);
}

START_TEST(yield_lets_timers_in_but_keeps_its_place)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    post(ROTA_USER_VISIBLE, note_arg, "task");
    ck_ok(rota_timer_start(loop, rota_ms(6), note_arg, WORD("timer"), NULL));
    ck_ok(rota_async_start(loop, slice_work, NULL));
    run_expecting("slice timer slice slice task");
}
END_TEST

static rota_frame victim;

static void slow_frame(rota_loop *own, rota_duration time, void *word)
{
    note_ms(own, time, word);
    ck_ok(rota_frame_cancel(victim));
    ck_ok(rota_frame_request(own, note_ms, WORD("next"), NULL));
    ck_ok(rota_microtask(own, note_arg, WORD("drain")));
    ck_ok(rota_advance_clock(own, rota_ms(40)));
}

START_TEST(frames_share_a_time_render_and_skip_what_they_miss)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_ok(rota_frame_on_render(loop, note_ms, WORD("render")));
    ck_ok(rota_frame_request(loop, slow_frame, WORD("a"), NULL));
    ck_ok(rota_frame_request(loop, note_ms, WORD("victim"), &victim));
    ck_ok(rota_frame_request(loop, note_ms, WORD("b"), NULL));
    run_expecting("a16 drain b16 render16 next49 render49");
}
END_TEST

START_TEST(no_frame_requested_means_no_wake_up)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_ok(rota_frame_on_render(loop, note_ms, WORD("render")));
    ck_ok(rota_frame_request(loop, note_ms, WORD("frame"), &victim));
    ck_ok(rota_frame_cancel(victim));
    ck_ok(rota_timer_start(loop, rota_seconds(1), note_arg, WORD("timer"), NULL));
    run_expecting("timer");
}
END_TEST

static void short_task(rota_loop *own, void *word)
{
    note(word);
    ck_ok(rota_advance_clock(own, rota_us(300)));
}

START_TEST(due_frame_comes_between_tasks)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_assert_int_eq(rota_frame_set_rate(loop, 0), -EINVAL);
    ck_ok(rota_frame_set_rate(loop, 2000));
    ck_ok(rota_frame_request(loop, note_ms, WORD("frame"), NULL));
    for (int i = 0; i < 3; i++)
        post(ROTA_USER_BLOCKING, short_task, "task");
    run_expecting("task task frame0 task");
}
END_TEST

static void renew_idle(rota_loop *own, rota_duration remaining, void *word)
{
    note_ms(own, remaining, word);
    ck_ok(rota_advance_clock(own, rota_ms(2)));
    ck_assert_int_eq(rota_idle_remaining(own).ns, remaining.ns - rota_ms(2).ns);
    if (rota_now(own).ns < rota_ms(70).ns)
        ck_ok(rota_idle_request(own, rota_forever(), renew_idle, word, NULL));
}

START_TEST(idle_time_ends_at_a_frame_a_timer_or_50_ms)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_ok(rota_frame_set_rate(loop, 100));
    ck_ok(rota_idle_request(loop, rota_forever(), renew_idle, WORD("idle"), NULL));
    ck_ok(rota_frame_request(loop, note_ms, WORD("frame"), NULL));
    ck_ok(rota_timer_start(loop, rota_ms(30), note_arg, WORD("timer"), NULL));
    post(ROTA_BACKGROUND, note_arg, "task");
    run_expecting("task idle10 frame10 idle20 timer idle50 idle50");
    ck_assert_int_eq(rota_idle_remaining(loop).ns, 0);
}
END_TEST

static void stay_busy(rota_loop *own, void *arg)
{
    ck_ok(rota_advance_clock(own, rota_ms(1)));
    if (rota_now(own).ns < rota_ms(20).ns)
        ck_ok(rota_immediate_start(own, stay_busy, arg, NULL));
    else
        note("rest");
}

START_TEST(idle_timeout_gets_through_a_busy_loop)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    rota_idle idle;
    ck_ok(rota_idle_request(loop, rota_forever(), note_ms, WORD("patient"), NULL));
    ck_ok(rota_idle_request(loop, rota_ms(10), note_ms, WORD("hurried"), NULL));
    ck_ok(rota_idle_request(loop, rota_ms(5), note_ms, WORD("cancelled"), &idle));
    ck_ok(rota_idle_cancel(idle));
    stay_busy(loop, NULL);
    run_expecting("hurried0 rest patient50");
}
END_TEST

static void note_records(rota_observer observer, const void *records, size_t count, void *arg)
{
    (void)arg;
    const int *numbers = records;
    for (size_t i = 1; i < count; i++)
        ck_assert_int_eq(numbers[i], numbers[i - 1] + 1);
    note_number("records", (int64_t)count);
    ck_ok(rota_observer_queue(observer, records));
    if (count == 1)
        ck_ok(rota_observer_close(observer));
}

static void note_close(rota_loop *unused, int status, void *arg)
{
    (void)unused, (void)arg;
    note(status == 0 ? "closed" : "aborted");
}

static const rota_observer_options int_records = {note_records, note_close, sizeof(int)};

START_TEST(records_arrive_together_in_one_microtask)
{
    rota_observer observer;
    ck_ok(rota_observer_new(loop, &int_records, NULL, &observer));
    for (int i = 0; i < 1000; i++) {
        ck_ok(rota_observer_queue(observer, &i));
        if (i == 0)
            ck_ok(rota_microtask(loop, note_arg, WORD("microtask")));
    }
    int taken[2];
    ck_assert_int_eq(rota_observer_take(observer, taken, 2), 2);
    ck_assert_int_eq(taken[1], 1);
    run_expecting("records998 microtask records1 closed");
    ck_assert_int_eq(rota_observer_queue(observer, taken), -ESTALE);
}
END_TEST

START_TEST(freeing_the_loop_drops_requests_and_closes_observers)
{
    rota_observer observer;
    ck_ok(rota_observer_new(loop, &int_records, NULL, &observer));
    ck_ok(rota_observer_queue(observer, &(int){1}));
    post(ROTA_BACKGROUND, note_arg, "task");
    ck_ok(rota_frame_request(loop, note_ms, WORD("frame"), NULL));
    ck_ok(rota_idle_request(loop, rota_ms(1), note_ms, WORD("idle"), NULL));
    free_loop();
    ck_assert_str_eq(notes(), "aborted");
}
END_TEST

void add_tests(void)
{
    add_test(tasks_run_by_priority_each_with_a_drain);
    add_test(yield_lets_timers_in_but_keeps_its_place);
    add_test(frames_share_a_time_render_and_skip_what_they_miss);
    add_test(no_frame_requested_means_no_wake_up);
    add_test(due_frame_comes_between_tasks);
    add_test(idle_time_ends_at_a_frame_a_timer_or_50_ms);
    add_test(idle_timeout_gets_through_a_busy_loop);
    add_test(records_arrive_together_in_one_microtask);
    add_test(freeing_the_loop_drops_requests_and_closes_observers);
}
