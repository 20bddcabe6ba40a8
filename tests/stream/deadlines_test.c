/* Streams: the connect, write, linger and idle deadlines, mostly on a clock that the test moves. */
#include "tests/support/core.h"
#include "tests/support/outcome.h"
#include "tests/support/recorder.h"

#include <poll.h>

enum { STEP_MS = 100 };

static rota_stream_options on_manual_clock(void)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    return recording();
}

static void pass_step(void)
{
    ck_ok(rota_advance_clock(loop, rota_ms(STEP_MS)));
    for (int turns = 0; turns < 8; turns++)
        step_now();
}

/* Moves the clock on, stopping early if the stream closes. Returns how far it went. */
static int pass_ms(int limit)
{
    int passed = 0;
    for (settle(); passed < limit && !near.count[ON_CLOSE]; passed += STEP_MS)
        pass_step();
    return passed;
}

static void expect_to_survive_ms(int ms)
{
    pass_ms(ms);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
}

/* Write and linger deadlines may take a quarter longer than stated. */
static void expect_close_after_ms(int ms, int status)
{
    ck_assert_int_ge(pass_ms(ms + ms / 4 + 2 * STEP_MS), ms);
    ck_assert_int_eq(near.count[ON_CLOSE], 1);
    ck_assert_int_eq(near.status, status);
}

static void expect_timeout_after_ms(int ms)
{
    expect_close_after_ms(ms, -ETIMEDOUT);
}

/* Waits out TCP's delayed acknowledgements too, which would count as progress. */
static void block_output(void)
{
    ck_assert_int_eq(write_pattern(&near, 4 * MIB), 1);
    run_for_ms(60);
}

/* On the manual clock, a delayed acknowledgement would seem to take seconds. */
static void wait_until_acknowledged(void)
{
    RUN_UNTIL(undelivered_bytes(rota_stream_fd(near.stream)) == 0);
    run_for_ms(50);
}

START_TEST(connecting_times_out_after_30_s_or_as_told)
{
    rota_stream_options options = on_manual_clock();
    options.connect_timeout = rota_seconds(_i);
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    if (!start_stalling(listening))
        skip_test("a socket cannot be made to ignore connections here");
    ck_ok(rota_connect(loop, address.text, &options, &near, &near.stream));
    ck_ok(write_text(&near, "early"));
    expect_timeout_after_ms(_i ? 1000 : 30000);
    ck_assert_int_eq(near.count[ON_OPEN], 0);
    ck_assert_uint_eq(near.unsent, 5);
    close(listening);
}
END_TEST

START_TEST(a_quiet_stream_has_no_deadline_by_default)
{
    open_stream(_i, on_manual_clock());
    ck_ok(write_text(&near, "hello"));
    peer_expect(far, "hello");
    for (int hours = 0; hours < 5; hours++) {
        ck_ok(rota_advance_clock(loop, rota_seconds(3600)));
        expect_to_survive_ms(STEP_MS);
    }
    close(far);
}
END_TEST

/* TCP's own timers run in real time, and may yet move a few bytes, which is progress. */
START_TEST(blocked_output_times_out_after_60_s)
{
    accept_stream(_i, on_manual_clock());
    block_output();
    int stalled_ms = 0;
    for (size_t before = 0; !near.count[ON_CLOSE]; stalled_ms += STEP_MS) {
        size_t left = (size_t)rota_stream_queued(near.stream) +
                      undelivered_bytes(rota_stream_fd(near.stream));
        stalled_ms = left == before ? stalled_ms : 0;
        before = left;
        ck_assert_int_le(stalled_ms, 75000 + STEP_MS);
        pass_step();
    }
    ck_assert_int_ge(stalled_ms, 60000 - STEP_MS);
    ck_assert_int_eq(near.status, -ETIMEDOUT);
    ck_assert_uint_gt(near.unsent, 3 * MIB);
    close(far);
}
END_TEST

START_TEST(more_writes_and_input_do_not_put_off_the_write_deadline)
{
    rota_stream_options options = on_manual_clock();
    options.write_timeout = rota_seconds(2);
    connect_stream(OVER_UNIX, options);
    block_output();
    for (int i = 0; i < 30 && write_text(&near, "more") >= 0; i++) {
        peer_send_text(far, "chatter");
        pass_ms(STEP_MS);
    }
    ck_assert_int_eq(near.status, -ETIMEDOUT);
    close(far);
}
END_TEST

START_TEST(a_slow_reader_is_not_timed_out)
{
    rota_stream_options options = on_manual_clock();
    options.write_timeout = rota_seconds(2);
    accept_stream(_i, options);
    block_output();
    for (size_t offset = 0; offset < 4 * MIB; offset += MIB / 2) {
        expect_to_survive_ms(1500);
        peer_expect_pattern(far, offset, MIB / 2);
    }
    expect_to_survive_ms(10000);
    close(far);
}
END_TEST

START_TEST(a_deadline_can_be_turned_off)
{
    rota_stream_options options = on_manual_clock();
    options.write_timeout = options.linger_timeout = options.idle_timeout = rota_forever();
    accept_stream(OVER_IPV4, options);
    block_output();
    ck_ok(rota_advance_clock(loop, rota_seconds(86400)));
    expect_to_survive_ms(80000);
    ck_ok(rota_stream_close(near.stream));
    peer_expect_pattern(far, 0, 4 * MIB);
    peer_expect_end(far);
    expect_to_survive_ms(10000);
    close(far);
    EXPECT_CLOSE(near, 0);
}
END_TEST

START_TEST(a_close_waits_5_s_for_the_peer_or_as_told)
{
    rota_stream_options options = on_manual_clock();
    options.linger_timeout = rota_seconds(_i);
    accept_stream(OVER_IPV4, options);
    ck_ok(rota_stream_close(near.stream));
    peer_expect_end(far);
    run_for_ms(60);
    expect_close_after_ms(_i ? 1000 : 5000, 0);
    ck_assert_uint_eq(near.unsent, 0);
    close(far);
}
END_TEST

START_TEST(a_peer_that_keeps_talking_does_not_prolong_a_close)
{
    accept_stream(_i, on_manual_clock());
    ck_ok(rota_stream_close(near.stream));
    peer_expect_end(far);
    for (int i = 0; i < 70 && !near.count[ON_CLOSE]; i++) {
        peer_send_text(far, "chatter");
        pass_ms(STEP_MS);
    }
    ck_assert_int_eq(near.count[ON_CLOSE], 1);
    close(far);
}
END_TEST

START_TEST(a_close_times_out_if_the_peer_never_takes_the_output)
{
    accept_stream(OVER_UNIX, on_manual_clock());
    ck_ok(write_text(&near, "unread"));
    settle();
    if (!undelivered_bytes(rota_stream_fd(near.stream)))
        skip_test("a Unix socket does not count what its peer has yet to read here");
    ck_ok(rota_stream_close(near.stream));
    expect_timeout_after_ms(60000);
    close(far);
}
END_TEST

START_TEST(a_close_outlasts_the_linger_while_output_is_queued)
{
    accept_stream(_i, on_manual_clock());
    block_output();
    ck_ok(rota_stream_close(near.stream));
    expect_to_survive_ms(20000);
    peer_expect_pattern(far, 0, 4 * MIB);
    peer_expect_end(far);
    close(far);
    EXPECT_CLOSE(near, 0);
}
END_TEST

START_TEST(a_close_outlasts_the_linger_while_the_peer_is_acknowledging)
{
    accept_stream(OVER_IPV4, on_manual_clock());
    enlarge_send_buffer(rota_stream_fd(near.stream), 4 << 20);
    while (near.written < 2 * MIB && rota_stream_queued(near.stream) == 0)
        ck_assert_int_ge(write_pattern(&near, 16 * KIB), 0);
    ck_ok(rota_stream_close(near.stream));
    size_t offset = 0;
    for (; offset + 256 * KIB < near.written; offset += 256 * KIB) {
        expect_to_survive_ms(4000);
        peer_expect_pattern(far, offset, 256 * KIB);
        run_for_ms(10);
    }
    peer_expect_pattern(far, offset, near.written - offset);
    close(far);
    EXPECT_CLOSE(near, 0);
}
END_TEST

static rota_stream_options idle_for_a_second(void)
{
    rota_stream_options options = on_manual_clock();
    options.idle_timeout = rota_seconds(1);
    return options;
}

START_TEST(an_idle_stream_times_out)
{
    open_stream(_i, idle_for_a_second());
    expect_timeout_after_ms(1000);
    close(far);
}
END_TEST

START_TEST(traffic_either_way_puts_off_the_idle_deadline)
{
    accept_stream(OVER_IPV4, idle_for_a_second());
    for (int i = 0; i < 5; i++) {
        expect_to_survive_ms(900);
        size_t offset = near.written;
        if (_i == 0)
            peer_send_text(far, "ping");
        else
            ck_ok(write_pattern(&near, _i == 1 ? 4 : 16 * KIB));
        peer_expect_pattern(far, offset, near.written - offset);
        wait_until_acknowledged();
    }
    expect_timeout_after_ms(1000);
    close(far);
}
END_TEST

START_TEST(a_paused_stream_is_not_idle)
{
    accept_stream(_i, idle_for_a_second());
    expect_to_survive_ms(500);
    ck_ok(rota_stream_pause(near.stream));
    expect_to_survive_ms(5300);
    ck_ok(rota_stream_resume(near.stream));
    expect_timeout_after_ms(1000);
    close(far);
}
END_TEST

START_TEST(new_options_start_change_and_stop_the_idle_deadline)
{
    rota_stream_options options = idle_for_a_second();
    accept_stream(OVER_IPV4, options);
    options.idle_timeout = rota_ms(0);
    ck_ok(rota_stream_set_options(near.stream, &options));
    expect_to_survive_ms(3000);
    options.idle_timeout = rota_seconds(100);
    ck_ok(rota_stream_set_options(near.stream, &options));
    options.idle_timeout = rota_seconds(2);
    ck_ok(rota_stream_set_options(near.stream, &options));
    expect_timeout_after_ms(2000);
    close(far);
}
END_TEST

START_TEST(a_blocked_loop_does_not_time_out_a_peer_that_spoke)
{
    accept_stream(_i, idle_for_a_second());
    expect_to_survive_ms(900);
    peer_send_text(far, "in time");
    ck_ok(rota_advance_clock(loop, rota_seconds(5)));
    expect_to_survive_ms(500);
    ck_assert_uint_eq(near.consumed, 7);
    close(far);
}
END_TEST

START_TEST(a_blocked_loop_does_not_time_out_a_peer_that_read)
{
    rota_stream_options options = on_manual_clock();
    options.write_timeout = rota_seconds(2);
    accept_stream(_i, options);
    block_output();
    expect_to_survive_ms(1900);
    char chunk[16 * KIB];
    /* TCP tells the writer of the room in its own, real, time. */
    struct pollfd room = {.fd = rota_stream_fd(near.stream), .events = POLLOUT};
    do {
        while (read(far, chunk, sizeof chunk) > 0)
            continue;
    } while (poll(&room, 1, 10) < 1);
    ck_ok(rota_advance_clock(loop, rota_seconds(10)));
    expect_to_survive_ms(500);
    close(far);
}
END_TEST

START_TEST(a_blocked_loop_does_not_time_out_a_connection_that_was_made)
{
    rota_stream_options options = on_manual_clock();
    rota_address_text address;
    int listening = peer_listen(_i, &address);
    ck_ok(rota_connect(loop, address.text, &options, &near, &near.stream));
    ck_ok(rota_advance_clock(loop, rota_seconds(100)));
    expect_to_survive_ms(500);
    ck_assert_int_eq(near.count[ON_OPEN], 1);
    close(listening);
}
END_TEST

START_TEST(a_deadline_wakes_a_sleeping_loop_and_is_never_early)
{
    rota_stream_options options = recording();
    options.idle_timeout = rota_ms(50);
    int64_t start = monotonic_ns();
    adopt_stream(OVER_UNIX, options);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_ge(monotonic_ns() - start, rota_ms(50).ns);
    ck_assert_int_eq(near.status, -ETIMEDOUT);
    close(far);
}
END_TEST

START_TEST(a_deadline_does_not_keep_an_unreferenced_stream_s_loop_alive)
{
    accept_stream(OVER_IPV4, idle_for_a_second());
    ck_ok(rota_stream_unref(near.stream));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    close(far);
}
END_TEST

static rota_stream_options silent_for_a_second(void)
{
    rota_stream_options options = on_manual_clock();
    options.read_timeout = rota_seconds(1);
    return options;
}

START_TEST(heartbeats_do_not_hide_a_silent_peer_from_the_read_deadline)
{
    open_stream(_i, silent_for_a_second());
    int passed = 0;
    while (write_text(&near, "beat") == 0 && passed < 5000) {
        peer_expect(far, "beat");
        passed += pass_ms(STEP_MS);
    }
    ck_assert_int_eq(near.status, -ETIMEDOUT);
    ck_assert_int_eq(passed, 1000);
    close(far);
}
END_TEST

START_TEST(input_puts_off_the_read_deadline_and_its_end_stops_it)
{
    accept_stream(_i, silent_for_a_second());
    for (int i = 0; i < 5; i++) {
        expect_to_survive_ms(900);
        peer_send_text(far, "ping");
    }
    ck_ok(shutdown(far, SHUT_WR));
    expect_to_survive_ms(10000);
    close(far);
}
END_TEST

START_TEST(the_read_deadline_does_not_run_while_the_stream_is_not_reading)
{
    accept_stream(OVER_UNIX, silent_for_a_second());
    expect_to_survive_ms(500);
    if (_i == 0) {
        ck_ok(rota_stream_pause(near.stream));
        expect_to_survive_ms(5300);
        ck_ok(rota_stream_resume(near.stream));
    } else {
        block_output();
        expect_to_survive_ms(5300);
        peer_expect_pattern(far, 0, near.written);
    }
    expect_timeout_after_ms(1000);
    close(far);
}
END_TEST

static void pause_at_input(struct record *record, enum event event)
{
    if (event == ON_DATA)
        ck_ok(rota_stream_pause(record->stream));
}

START_TEST(neither_deadline_runs_during_a_pause_from_the_callback)
{
    near.react = pause_at_input;
    accept_stream(OVER_UNIX, _i == 0 ? idle_for_a_second() : silent_for_a_second());
    peer_send_text(far, "request");
    expect_to_survive_ms(5300);
    ck_ok(rota_stream_resume(near.stream));
    expect_timeout_after_ms(1000);
    close(far);
}
END_TEST

START_TEST(the_read_deadline_counts_only_the_time_for_which_awaited_reads_wait)
{
    rota_stream_options options = silent_for_a_second();
    options.on_data = NULL;
    options.on_end = NULL;
    accept_stream(OVER_UNIX, options);
    expect_to_survive_ms(3000);
    peer_send_text(far, "request");
    ck_result(rota_stream_read(near.stream, 100), 7);
    expect_to_survive_ms(3000);
    /* Reads that are given up and tried again add up. */
    struct outcome outcome;
    watch_outcome(rota_timeout(rota_stream_read(near.stream, 100), rota_ms(600)), &outcome);
    expect_to_survive_ms(3000);
    ck_assert_int_eq(outcome.value.result, -ETIMEDOUT);
    watch_outcome(rota_stream_read(near.stream, 100), &outcome);
    expect_timeout_after_ms(400);
    ck_assert_int_eq(outcome.value.result, -ETIMEDOUT);
    close(far);
}
END_TEST

START_TEST(nor_does_it_run_while_a_rate_limit_holds_the_request_back)
{
    connect_stream(OVER_UNIX, silent_for_a_second());
    rota_rate_limit limit;
    ck_ok(rota_rate_limit_new(loop, &(rota_rate_limit_options){.write_rate = 10000}, &limit));
    ck_ok(rota_stream_set_rate_limit(near.stream, limit));
    ck_ok(write_pattern(&near, 36000));
    while (rota_stream_queued(near.stream) > 0) {
        peer_receive_some(far, (char[4000]){0}, 4000);
        expect_to_survive_ms(STEP_MS);
    }
    expect_timeout_after_ms(1000);
    close(far);
}
END_TEST

START_TEST(a_rate_limit_that_holds_nothing_back_does_not_put_it_off)
{
    connect_stream(OVER_UNIX, silent_for_a_second());
    rota_rate_limit limit;
    ck_ok(rota_rate_limit_new(loop, &(rota_rate_limit_options){.write_rate = 1 << 30}, &limit));
    ck_ok(rota_stream_set_rate_limit(near.stream, limit));
    int file = pattern_file(MIB), passed = 0;
    for (size_t offset = 0; passed < 2000 && write_pattern(&near, 10) == 0; offset = near.written) {
        ck_ok(write_pattern_file(&near, file, 20 * KIB));
        peer_expect_pattern(far, offset, near.written - offset);
        passed += pass_ms(STEP_MS);
    }
    ck_assert_int_eq(passed, 1000);
    close(file);
    close(far);
}
END_TEST

START_TEST(one_option_can_start_and_stop_the_read_deadline)
{
    accept_stream(OVER_UNIX, on_manual_clock());
    rota_stream_options options;
    ck_ok(rota_stream_get_options(near.stream, &options));
    const int timeouts_ms[] = {1000, 0, 2000};
    for (int i = 0; i < 3; i++) {
        expect_to_survive_ms(i == 1 ? 900 : 5000);
        options.read_timeout = rota_ms(timeouts_ms[i]);
        ck_ok(rota_stream_set_options(near.stream, &options));
    }
    options.read_timeout = rota_ms(-1);
    ck_assert_int_eq(rota_stream_set_options(near.stream, &options), -EINVAL);
    expect_timeout_after_ms(2000);
    close(far);
}
END_TEST

enum { STALL_MS = 600 };

static void block_the_loop(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    sleep_ms(STALL_MS);
}

static void ask_and_block_the_loop(rota_loop *own, void *arg)
{
    ck_ok(write_text(&near, "question"));
    block_the_loop(own, arg);
}

/* The question is sent only after the stall, so the peer has had no chance to answer. */
START_TEST(no_deadline_blames_the_peer_for_a_loop_that_was_blocked)
{
    rota_stream_options options = recording();
    rota_duration *deadlines[] = {&options.idle_timeout, &options.read_timeout};
    *deadlines[_i] = rota_ms(STALL_MS / 2);
    accept_stream(OVER_UNIX, options);
    ck_ok(rota_immediate_start(loop, ask_and_block_the_loop, NULL, NULL));
    peer_expect(far, "question");
    settle();
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    peer_send_text(far, "answer");
    RUN_UNTIL(near.consumed);
    EXPECT_CLOSE(near, -ETIMEDOUT);
    close(far);
}
END_TEST

/* The peer makes room, but the loop is not there to fill it. */
START_TEST(nor_does_the_write_deadline)
{
    rota_stream_options options = recording();
    options.write_timeout = rota_ms(STALL_MS / 2);
    accept_stream(OVER_UNIX, options);
    ck_assert_int_eq(write_pattern(&near, 4 * MIB), 1);
    settle();
    ck_ok(rota_immediate_start(loop, block_the_loop, NULL, NULL));
    settle();
    peer_expect_pattern(far, 0, 4 * MIB);
    close(far);
}
END_TEST

void add_tests(void)
{
    add_loop_test(heartbeats_do_not_hide_a_silent_peer_from_the_read_deadline, KIND_COUNT);
    add_loop_test(input_puts_off_the_read_deadline_and_its_end_stops_it, FAMILY_COUNT);
    add_loop_test(the_read_deadline_does_not_run_while_the_stream_is_not_reading, 2);
    add_test(the_read_deadline_counts_only_the_time_for_which_awaited_reads_wait);
    add_test(nor_does_it_run_while_a_rate_limit_holds_the_request_back);
    add_test(a_rate_limit_that_holds_nothing_back_does_not_put_it_off);
    add_test(one_option_can_start_and_stop_the_read_deadline);
    add_loop_test(no_deadline_blames_the_peer_for_a_loop_that_was_blocked, 2);
    add_test(nor_does_the_write_deadline);
    add_loop_test(connecting_times_out_after_30_s_or_as_told, 2);
    add_loop_test(a_quiet_stream_has_no_deadline_by_default, KIND_COUNT);
    add_loop_test(blocked_output_times_out_after_60_s, FAMILY_COUNT);
    add_test(more_writes_and_input_do_not_put_off_the_write_deadline);
    add_loop_test(a_slow_reader_is_not_timed_out, FAMILY_COUNT);
    add_test(a_deadline_can_be_turned_off);
    add_loop_test(a_close_waits_5_s_for_the_peer_or_as_told, 2);
    add_loop_test(a_peer_that_keeps_talking_does_not_prolong_a_close, FAMILY_COUNT);
    add_test(a_close_times_out_if_the_peer_never_takes_the_output);
    add_loop_test(a_close_outlasts_the_linger_while_output_is_queued, FAMILY_COUNT);
    add_test(a_close_outlasts_the_linger_while_the_peer_is_acknowledging);
    add_loop_test(an_idle_stream_times_out, KIND_COUNT);
    add_loop_test(traffic_either_way_puts_off_the_idle_deadline, 3);
    add_loop_test(a_paused_stream_is_not_idle, FAMILY_COUNT);
    add_loop_test(neither_deadline_runs_during_a_pause_from_the_callback, 2);
    add_test(new_options_start_change_and_stop_the_idle_deadline);
    add_loop_test(a_blocked_loop_does_not_time_out_a_peer_that_spoke, FAMILY_COUNT);
    add_loop_test(a_blocked_loop_does_not_time_out_a_peer_that_read, FAMILY_COUNT);
    add_loop_test(a_blocked_loop_does_not_time_out_a_connection_that_was_made, FAMILY_COUNT);
    add_test(a_deadline_wakes_a_sleeping_loop_and_is_never_early);
    add_test(a_deadline_does_not_keep_an_unreferenced_stream_s_loop_alive);
}
