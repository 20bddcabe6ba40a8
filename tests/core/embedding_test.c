/* A loop inside another, which polls its descriptor. */
#include "tests/support/core.h"

#include <poll.h>

static void host_turn(void)
{
    struct pollfd host = {.fd = rota_loop_fd(loop), .events = POLLIN};
    ck_assert_int_ge(poll(&host, 1, rota_loop_timeout(loop)), 0);
    step_now();
}

START_TEST(an_embedded_loop_fires_timers_and_watchers)
{
    struct probe probe;
    int fired = 0;
    int turns = 0;
    skip_on_libkqueue("libkqueue's descriptor never polls readable");
    open_probe(&probe, ROTA_READABLE);
    probe.then = take_byte;
    ck_ok(rota_timer_start(loop, rota_ms(20), count_call, &fired, NULL));
    make_readable(&probe);
    do {
        host_turn();
        turns++;
    } while (!fired);
    ck_assert_int_eq(probe.calls, 1);
    ck_assert_int_le(turns, 6);
    close_probe(&probe);
}
END_TEST

START_TEST(the_descriptor_wakes_a_host_for_an_event_or_a_stop)
{
    struct probe probe;
    struct pollfd host = {.fd = rota_loop_fd(loop), .events = POLLIN};
    skip_on_libkqueue("libkqueue's descriptor never polls readable");
    open_probe(&probe, ROTA_READABLE);
    probe.then = take_byte;
    for (int round = 0; round < 6; round++) {
        ck_assert_int_eq(rota_loop_timeout(loop), -1);
        ck_assert_int_eq(poll(&host, 1, 0), 0);
        if (round % 2)
            rota_loop_stop(loop);
        else
            make_readable(&probe);
        ck_assert_int_eq(poll(&host, 1, 10000), 1);
        step_now();
        ck_assert_int_eq(probe.calls, round / 2 + 1);
    }
    close_probe(&probe);
}
END_TEST

START_TEST(the_timeout_says_how_long_a_host_may_sleep)
{
    int calls = 0;
    rota_timer timer;
    ck_assert_int_eq(rota_loop_timeout(loop), -1);
    ck_ok(rota_timer_start(loop, rota_seconds(86400 * 365), must_not_run, NULL, NULL));
    ck_assert_int_eq(rota_loop_timeout(loop), INT32_MAX);
    ck_ok(rota_timer_start(loop, rota_seconds(100), must_not_run, NULL, &timer));
    ck_assert_int_le(rota_loop_timeout(loop), 100000);
    ck_assert_int_gt(rota_loop_timeout(loop), 70000);
    ck_ok(rota_microtask(loop, count_call, &calls));
    ck_assert_int_eq(rota_loop_timeout(loop), 0);
    step_now();
    ck_ok(rota_immediate_start(loop, count_call, &calls, NULL));
    ck_assert_int_eq(rota_loop_timeout(loop), 0);
    ck_assert_int_eq(calls, 1);
}
END_TEST

static void queue_many_ticks(rota_loop *running, void *calls)
{
    for (int i = 0; i < 100000; i++)
        ck_ok(rota_next_tick(running, count_call, calls));
}

START_TEST(a_host_wakes_to_give_back_the_memory_of_a_burst)
{
    int calls = 0;
    size_t before = bytes_allocated();
    ck_ok(rota_immediate_start(loop, queue_many_ticks, &calls, NULL));
    step_now();
    size_t peak = bytes_allocated();
    ck_assert_uint_gt(peak, before + 1000000);
    for (int turns = 0; rota_loop_timeout(loop) != -1; turns++) {
        ck_assert_int_lt(turns, 20);
        host_turn();
    }
    ck_assert_uint_lt(bytes_allocated(), before + (peak - before) / 4);
}
END_TEST

void add_tests(void)
{
    repeat_tests_after(listen_idly);
    add_test(an_embedded_loop_fires_timers_and_watchers);
    add_test(the_descriptor_wakes_a_host_for_an_event_or_a_stop);
    add_test(the_timeout_says_how_long_a_host_may_sleep);
    add_test(a_host_wakes_to_give_back_the_memory_of_a_burst);
}
