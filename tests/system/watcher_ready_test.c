/* Awaiting a descriptor's readiness. */
#include "tests/support/outcome.h"
#include "tests/support/recorder.h"

enum { BOTH = ROTA_READABLE | ROTA_WRITABLE, WARM_UP = 200, ROUNDS = 500 };

static int fds[2];
static rota_watcher watcher;

static void note_close(rota_loop *unused, int status, void *arg)
{
    (void)unused, (void)status, (void)arg;
    note("closed");
}

static void open_watcher(void)
{
    connected_pair(OVER_UNIX, fds);
    ck_ok(rota_watch(loop, fds[0], 0, &(rota_watcher_options){.on_close = note_close}, NULL,
                     &watcher));
}

static void close_all(void)
{
    free_loop();
    close(fds[0]);
    close(fds[1]);
}

static rota_promise ready(int events)
{
    return rota_watcher_ready(watcher, events);
}

static void send_byte(void)
{
    REQUIRE(write(fds[1], "x", 1) == 1);
}

static void fill_socket(void)
{
    static const char block[4096];
    while (write(fds[0], block, sizeof block) > 0)
        continue;
}

static void empty_socket(void)
{
    char block[4096];
    while (read(fds[1], block, sizeof block) > 0)
        continue;
}

static rota_value note_word(rota_loop *unused, rota_value value, void *word)
{
    (void)unused, (void)value;
    note(word);
    return rota_result(0);
}

static void note_when_settled(rota_promise promise, const char *word)
{
    ck_ok(rota_promise_drop(rota_then_catch(promise, note_word, note_word, WORD(word), NULL)));
}

START_TEST(a_reader_and_a_writer_wait_apart)
{
    open_watcher();
    fill_socket();
    struct outcome reading, writing;
    watch_outcome(ready(ROTA_READABLE), &reading);
    watch_outcome(ready(ROTA_WRITABLE), &writing);
    expect_idle();
    ck_assert(!reading.settled && !writing.settled);
    send_byte();
    RUN_UNTIL(reading.settled);
    expect_idle(); /* though the byte is unread */
    ck_assert(reading.value.result == ROTA_READABLE && !writing.settled);
    empty_socket();
    RUN_UNTIL(writing.settled);
    ck_assert_int_eq(writing.value.result, ROTA_WRITABLE);
    expect_idle();
    ck_result(ready(BOTH), BOTH);
    close_all();
}
END_TEST

START_TEST(waits_are_fulfilled_in_order_of_arrival)
{
    open_watcher();
    fill_socket();
    note_when_settled(ready(BOTH), "a");
    note_when_settled(ready(ROTA_READABLE), "b");
    note_when_settled(ready(ROTA_WRITABLE), "never");
    note_when_settled(ready(BOTH), "c");
    if (_i)
        settle();
    send_byte();
    RUN_UNTIL(*notes());
    ck_assert_str_eq(notes(), "a b c");
    close_all();
}
END_TEST

START_TEST(a_hang_up_is_reported_and_does_not_spin)
{
    open_watcher();
    ck_ok(shutdown(fds[1], SHUT_WR));
    for (int i = 0; i < 2; i++) {
        ck_result(ready(ROTA_READABLE), ROTA_READABLE | ROTA_HANGUP);
        expect_idle();
    }
    close_all();
}
END_TEST

START_TEST(only_a_pending_wait_keeps_the_loop_alive)
{
    open_watcher();
    ck_assert_int_eq(step_now(), 0);
    ck_ok(rota_watcher_ref(watcher));
    ck_assert_int_eq(step_now(), 0);
    rota_promise wait = ready(ROTA_READABLE);
    ck_assert_int_eq(step_now(), 1);
    ck_ok(rota_watcher_unref(watcher));
    ck_assert_int_eq(step_now(), 0);
    ck_ok(rota_watcher_ref(watcher));
    ck_assert_int_eq(step_now(), 1);
    ck_ok(rota_promise_cancel(wait));
    ck_result(wait, -ECANCELED);
    ck_assert_int_eq(step_now(), 0);
    close_all();
}
END_TEST

START_TEST(a_wait_that_nobody_can_hear_is_withdrawn)
{
    open_watcher();
    ck_ok(rota_promise_drop(ready(ROTA_READABLE)));
    ck_result(rota_race(loop, (rota_promise[]){ready(ROTA_READABLE), settled_with(7)}, 2), 7);
    ck_result(rota_timeout(ready(ROTA_READABLE), rota_ms(1)), -ETIMEDOUT);
    ck_ok(rota_loop_run(loop));
    send_byte();
    ck_result(ready(ROTA_READABLE), ROTA_READABLE);
    close_all();
}
END_TEST

static rota_value await_rejection(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    ck_assert_int_eq(rota_await(ready(ROTA_READABLE), NULL), -ECANCELED);
    note("rejected");
    return rota_result(0);
}

START_TEST(closing_or_freeing_rejects_the_waits_before_on_close)
{
    open_watcher();
    ck_ok(rota_async_start(loop, await_rejection, NULL));
    if (_i & 1)
        settle();
    if (_i & 2) {
        ck_ok(rota_watcher_close(watcher));
        ck_ok(rota_loop_run(loop));
        ck_result(ready(ROTA_READABLE), -ESTALE);
    }
    close_all();
    ck_assert_str_eq(notes(), "rejected closed");
}
END_TEST

static rota_value ask_and_await_answers(rota_loop *unused, void *waits_for_room)
{
    (void)unused;
    size_t allocations = 0;
    uint64_t calls = 0;
    for (int round = -WARM_UP; round < ROUNDS; round++) {
        if (round == 0) {
            allocations = allocations_made();
            calls = stats_now().system_calls;
        }
        if (waits_for_room)
            REQUIRE(rota_await(ready(ROTA_WRITABLE), NULL) == ROTA_WRITABLE);
        send_byte();
        char byte;
        REQUIRE(rota_await(ready(ROTA_READABLE), NULL) == ROTA_READABLE);
        REQUIRE(read(fds[0], &byte, 1) == 1);
    }
    ck_assert_uint_eq(allocations_made(), allocations);
    return rota_result((int64_t)(stats_now().system_calls - calls));
}

/* Each wait takes one system call to learn of its event. A registration would add another. */
START_TEST(steady_waits_allocate_and_register_nothing)
{
    open_watcher();
    /* A real peer takes a while to answer, at least once. */
    if (_i) {
        rota_promise first = ready(ROTA_READABLE);
        settle();
        ck_ok(rota_promise_drop(first));
    }
    struct outcome calls;
    watch_outcome(rota_async(loop, ask_and_await_answers, _i ? &calls : NULL), &calls);
    ck_ok(rota_loop_run(loop));
    ck_assert(calls.settled);
    ck_assert_int_le(calls.value.result, (_i + 1) * ROUNDS + ROUNDS / 10);
    close_all();
}
END_TEST

static rota_value await_room_until_set(rota_loop *unused, void *flag)
{
    (void)unused;
    while (!*(int *)flag)
        REQUIRE(rota_await(ready(ROTA_WRITABLE), NULL) == ROTA_WRITABLE);
    return rota_result(0);
}

START_TEST(what_is_always_ready_lets_the_loop_turn)
{
    open_watcher();
    int fired = 0;
    ck_ok(rota_timer_start(loop, rota_ms(2), count_call, &fired, NULL));
    ck_result(rota_async(loop, await_room_until_set, &fired), 0);
    close_all();
}
END_TEST

START_TEST(it_shares_a_descriptor_with_a_callback_watcher)
{
    struct probe probe;
    open_probe(&probe, ROTA_READABLE);
    ck_ok(rota_watch(loop, probe.fd, 0, NULL, NULL, &watcher));
    struct outcome reading;
    watch_outcome(ready(ROTA_READABLE), &reading);
    settle();
    make_readable(&probe);
    RUN_UNTIL(reading.settled);
    settle();
    int calls = probe.calls;
    RUN_UNTIL(probe.calls > calls);
    ck_result(rota_watcher_ready(probe.watcher, ROTA_READABLE), -EINVAL);
    ck_ok(rota_watcher_close(watcher));
    close_probe(&probe);
}
END_TEST

START_TEST(mistakes_and_a_lack_of_memory_are_errors)
{
    open_watcher();
    for (size_t n = 1;; n++) {
        fail_allocation(n);
        rota_promise wait = ready(ROTA_WRITABLE);
        bool has_failed = allocation_failed();
        fail_allocation(0);
        ck_result(wait, has_failed ? -ENOMEM : ROTA_WRITABLE);
        if (!has_failed)
            break;
    }
    ck_result(ready(0), -EINVAL);
    ck_result(ready(ROTA_HANGUP), -EINVAL);
    ck_assert_int_eq(rota_watcher_set_events(watcher, ROTA_READABLE), -EINVAL);
    close_all();
}
END_TEST

void add_tests(void)
{
    add_test(a_reader_and_a_writer_wait_apart);
    add_loop_test(waits_are_fulfilled_in_order_of_arrival, 2);
    add_test(a_hang_up_is_reported_and_does_not_spin);
    add_test(only_a_pending_wait_keeps_the_loop_alive);
    add_test(a_wait_that_nobody_can_hear_is_withdrawn);
    add_loop_test(closing_or_freeing_rejects_the_waits_before_on_close, 4);
    add_loop_test(steady_waits_allocate_and_register_nothing, 2);
    add_test(what_is_always_ready_lets_the_loop_turn);
    add_test(it_shares_a_descriptor_with_a_callback_watcher);
    add_test(mistakes_and_a_lack_of_memory_are_errors);
}
