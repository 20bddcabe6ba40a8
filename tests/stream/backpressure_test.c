/* Streams: the high-water mark, the output limit, and who stops reading. */
#include "tests/support/recorder.h"

START_TEST(a_write_past_the_mark_returns_one_and_a_drain_follows)
{
    rota_stream_options options = recording();
    options.high_water = 100;
    open_stream(_i, options);
    for (int round = 1; round <= 2; round++) {
        size_t start = near.written;
        ck_ok(write_pattern(&near, 100));
        ck_assert_int_eq(write_pattern(&near, 1), 1);
        ck_assert_int_eq(write_pattern_ref(&near, 1), 1);
        ck_assert_int_eq(near.count[ON_DRAIN], round - 1);
        peer_expect_pattern(far, start, 102);
        settle();
        ck_assert_int_eq(near.count[ON_DRAIN], round);
    }
    close(far);
}
END_TEST

START_TEST(a_drain_follows_a_flush_but_not_from_inside_it)
{
    rota_stream_options options = recording();
    options.high_water = 10;
    accept_stream(_i, options);
    ck_assert_int_eq(write_pattern(&near, 11), 1);
    ck_assert_int_ge(rota_stream_flush(near.stream), 0);
    ck_assert_int_eq(near.count[ON_DRAIN], 0);
    RUN_UNTIL(near.count[ON_DRAIN]);
    close(far);
}
END_TEST

START_TEST(the_default_mark_is_256_kib)
{
    accept_stream(_i, recording());
    for (int result = 0; result == 0;) {
        result = write_pattern(&near, 4 * KIB);
        ck_assert_int_eq(result, rota_stream_queued(near.stream) > (int64_t)(256 * KIB));
    }
    close(far);
}
END_TEST

static void write_until_told_to_wait(struct record *record, enum event event)
{
    if (event != ON_OPEN && event != ON_DRAIN)
        return;
    ck_assert_int_eq(rota_stream_queued(record->stream), 0);
    while (record->written < 4 * MIB && write_pattern(record, 8 * KIB) == 0)
        continue;
}

START_TEST(a_producer_that_waits_for_each_drain_sends_everything)
{
    rota_stream_options options = recording();
    options.output_limit = 300 * KIB;
    near.react = write_until_told_to_wait;
    open_stream(_i, options);
    peer_expect_pattern(far, 0, 4 * MIB);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    close(far);
}
END_TEST

START_TEST(an_echo_to_a_peer_that_never_reads_stops_reading_and_stays_small)
{
    near.consume = consume_by_echoing;
    accept_stream(_i, recording());
    size_t sent = send_until_blocked(0);
    expect_idle();
    ck_assert_int_lt(rota_stream_queued(near.stream), MIB);
    ck_assert_uint_lt(bytes_allocated(), 2 * MIB);
    peer_expect_pattern(far, 0, sent);
    close(far);
}
END_TEST

static void expect_input_held_until_the_drain(void)
{
    peer_send_text(far, "request");
    settle();
    ck_assert_uint_eq(near.consumed, 0);
    peer_expect_pattern(far, 0, near.written);
    RUN_UNTIL(near.consumed == 7);
}

START_TEST(an_accepted_stream_is_not_read_whoever_filled_it)
{
    accept_stream(_i, recording());
    ck_assert_int_eq(write_pattern(&near, 2 * MIB), 1);
    expect_input_held_until_the_drain();
    close(far);
}
END_TEST

START_TEST(a_resume_does_not_override_backpressure)
{
    accept_stream(_i, recording());
    ck_ok(rota_stream_pause(near.stream));
    ck_assert_int_eq(write_pattern(&near, 2 * MIB), 1);
    ck_ok(rota_stream_resume(near.stream));
    expect_input_held_until_the_drain();
    close(far);
}
END_TEST

START_TEST(a_drain_does_not_override_a_pause)
{
    accept_stream(_i, recording());
    ck_assert_int_eq(write_pattern(&near, 2 * MIB), 1);
    ck_ok(rota_stream_pause(near.stream));
    peer_send_text(far, "request");
    peer_expect_pattern(far, 0, near.written);
    RUN_UNTIL(near.count[ON_DRAIN]);
    settle();
    ck_assert_uint_eq(near.consumed, 0);
    ck_ok(rota_stream_resume(near.stream));
    RUN_UNTIL(near.consumed == 7);
    close(far);
}
END_TEST

static size_t answer_one_byte_at_length(struct record *record, const char *data, size_t size)
{
    (void)data, (void)size;
    ck_assert_int_ge(write_pattern(record, MIB), 0);
    return 1;
}

START_TEST(pipelined_requests_wait_while_replies_are_past_the_mark)
{
    near.consume = answer_one_byte_at_length;
    rota_stream_options options = recording();
    options.on_end = NULL;
    accept_stream(_i, options);
    peer_send_text(far, "12345");
    shutdown(far, SHUT_WR);
    RUN_UNTIL(near.consumed);
    settle();
    ck_assert_uint_eq(near.consumed, 1);
    peer_expect_pattern(far, 0, 5 * MIB);
    peer_expect_end(far);
    EXPECT_CLOSE(near, 0);
    close(far);
}
END_TEST

static void expect_reading_while_full(void)
{
    ck_assert_int_eq(write_pattern(&near, 2 * MIB), 1);
    peer_send_pattern(far, 0, MIB);
    RUN_UNTIL(near.consumed == MIB);
    ck_assert_int_eq(near.count[ON_DRAIN], 0);
    close(far);
}

START_TEST(keep_reading_turns_that_off)
{
    rota_stream_options options = recording();
    options.keep_reading = true;
    accept_stream(_i, options);
    expect_reading_while_full();
}
END_TEST

START_TEST(a_connecting_stream_keeps_reading)
{
    connect_stream(_i, recording());
    expect_reading_while_full();
}
END_TEST

START_TEST(keep_reading_can_be_set_while_the_stream_is_held)
{
    rota_stream_options options = recording();
    accept_stream(_i, options);
    ck_assert_int_eq(write_pattern(&near, 2 * MIB), 1);
    settle();
    options.keep_reading = true;
    ck_ok(rota_stream_set_options(near.stream, &options));
    expect_reading_while_full();
}
END_TEST

START_TEST(two_streams_that_flood_each_other_do_not_deadlock)
{
    static struct record server = {.consume = consume_by_echoing};
    rota_listener listener;
    rota_listener_options options = {.stream = recording()};
    ck_ok(rota_listen(loop, listening_address(_i).text, &options, &server, &listener));
    near.consume = consume_pattern;
    ck_ok(rota_connect(loop, address_of(listener).text, &options.stream, &near, &near.stream));
    ck_assert_int_eq(write_pattern(&near, 16 * MIB), 1);
    RUN_UNTIL(near.consumed == 16 * MIB);
}
END_TEST

START_TEST(copying_past_the_limit_fails_the_stream_and_leaves_no_hole)
{
    rota_stream_options options = recording();
    options.output_limit = MIB;
    open_stream(_i, options);
    int result;
    while ((result = write_pattern(&near, 10 * KIB)) >= 0)
        ck_assert_int_le(rota_stream_queued(near.stream), MIB);
    ck_assert_int_eq(result, -ENOBUFS);
    ck_assert_int_lt(write_text(&near, "x"), 0);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    EXPECT_CLOSE(near, -ENOBUFS);
    ck_assert_uint_gt(near.unsent, MIB - 10 * KIB);
    close(far);
}
END_TEST

START_TEST(the_default_output_limit_is_64_mib)
{
    static const char chunk[MIB];
    accept_stream(OVER_UNIX, recording());
    int taken = 0;
    while (rota_stream_write(near.stream, chunk, sizeof chunk) >= 0)
        ck_assert_int_le(++taken, 64);
    ck_assert_int_eq(taken, 64);
    EXPECT_CLOSE(near, -ENOBUFS);
    close(far);
}
END_TEST

START_TEST(one_large_write_to_an_empty_queue_is_always_taken)
{
    rota_stream_options options = recording();
    options.output_limit = 1000;
    accept_stream(_i, options);
    ck_assert_int_eq(write_pattern(&near, 3 * MIB), 1);
    peer_expect_pattern(far, 0, 3 * MIB);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    close(far);
}
END_TEST

START_TEST(file_ranges_do_not_count_against_the_limit)
{
    rota_stream_options options = recording();
    options.output_limit = 1000;
    int file = pattern_file(3 * MIB);
    accept_stream(_i, options);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(write_pattern_file(&near, file, MIB), 1);
        ck_assert_int_eq(write_pattern(&near, 500), 1);
    }
    peer_expect_pattern(far, 0, near.written);
    RUN_UNTIL(near.count[ON_RELEASE] == 2);
    close(file);
    close(far);
}
END_TEST

START_TEST(a_half_closed_peer_that_does_not_read_costs_no_cpu)
{
    open_stream(_i, recording());
    shutdown(far, SHUT_WR);
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_int_eq(write_pattern(&near, 2 * MIB), 1);
    expect_idle();
    peer_expect_pattern(far, 0, MIB / 2);
    expect_idle();
    peer_expect_pattern(far, MIB / 2, 3 * MIB / 2);
    close(far);
}
END_TEST

START_TEST(a_held_stream_whose_peer_half_closes_costs_no_cpu)
{
    accept_stream(_i, recording());
    ck_assert_int_eq(write_pattern(&near, 2 * MIB), 1);
    settle();
    peer_send_text(far, "last words");
    shutdown(far, SHUT_WR);
    expect_idle();
    peer_expect_pattern(far, 0, 2 * MIB);
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_uint_eq(near.consumed, 10);
    close(far);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_write_past_the_mark_returns_one_and_a_drain_follows, KIND_COUNT);
    add_loop_test(a_drain_follows_a_flush_but_not_from_inside_it, FAMILY_COUNT);
    add_loop_test(the_default_mark_is_256_kib, FAMILY_COUNT);
    add_loop_test(a_producer_that_waits_for_each_drain_sends_everything, FAMILY_COUNT);
    add_loop_test(an_echo_to_a_peer_that_never_reads_stops_reading_and_stays_small, FAMILY_COUNT);
    add_loop_test(an_accepted_stream_is_not_read_whoever_filled_it, FAMILY_COUNT);
    add_loop_test(a_resume_does_not_override_backpressure, FAMILY_COUNT);
    add_loop_test(a_drain_does_not_override_a_pause, FAMILY_COUNT);
    add_loop_test(pipelined_requests_wait_while_replies_are_past_the_mark, FAMILY_COUNT);
    add_loop_test(keep_reading_turns_that_off, FAMILY_COUNT);
    add_loop_test(a_connecting_stream_keeps_reading, FAMILY_COUNT);
    add_loop_test(keep_reading_can_be_set_while_the_stream_is_held, FAMILY_COUNT);
    add_loop_test(two_streams_that_flood_each_other_do_not_deadlock, FAMILY_COUNT);
    add_loop_test(copying_past_the_limit_fails_the_stream_and_leaves_no_hole, FAMILY_COUNT);
    add_test(the_default_output_limit_is_64_mib);
    add_loop_test(one_large_write_to_an_empty_queue_is_always_taken, FAMILY_COUNT);
    add_loop_test(file_ranges_do_not_count_against_the_limit, FAMILY_COUNT);
    add_loop_test(a_half_closed_peer_that_does_not_read_costs_no_cpu, FAMILY_COUNT);
    add_loop_test(a_held_stream_whose_peer_half_closes_costs_no_cpu, FAMILY_COUNT);
}
