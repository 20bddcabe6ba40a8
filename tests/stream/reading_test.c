/* Streams: offers of input, what is kept between them, and pausing. */
#include "tests/support/core.h"
#include "tests/support/recorder.h"

static size_t consume_line(struct record *record, const char *data, size_t size)
{
    (void)record;
    const char *end = memchr(data, '\n', size);
    if (!end)
        return 0;
    char word[32] = "";
    memcpy(word, data, end - data);
    note(word);
    return end + 1 - data;
}

static size_t consume_line_and_pause(struct record *record, const char *data, size_t size)
{
    ck_ok(rota_stream_pause(record->stream));
    return consume_line(record, data, size);
}

START_TEST(input_is_offered_as_it_arrives)
{
    open_stream(_i, recording());
    peer_send_text(far, "hello");
    RUN_UNTIL(near.consumed == 5);
    ck_assert_str_eq(near.offer, "hello");
    peer_send_text(far, "again");
    RUN_UNTIL(near.consumed == 10);
    ck_assert_str_eq(near.offer, "again");
    ck_assert_int_eq(near.count[ON_DATA], 2);
    close(far);
}
END_TEST

START_TEST(the_rest_is_offered_again_while_the_callback_makes_progress)
{
    near.consume = consume_line;
    accept_stream(_i, recording());
    peer_send_text(far, "a\nb\nc\nd");
    RUN_UNTIL(near.consumed == 6);
    expect_idle();
    ck_assert_str_eq(notes(), "a b c");
    ck_assert_str_eq(near.offer, "d");
    ck_assert_int_eq(near.count[ON_DATA], 4);
    close(far);
}
END_TEST

START_TEST(the_rest_is_joined_to_what_arrives_next)
{
    near.consume = consume_line;
    accept_stream(_i, recording());
    const char *const pieces[] = {"o", "ne\ntw", "o", "\nthree\n"};
    for (size_t i = 0; i < 4; i++) {
        int offers = near.count[ON_DATA];
        peer_send_text(far, pieces[i]);
        RUN_UNTIL(near.count[ON_DATA] > offers);
    }
    RUN_UNTIL(near.consumed == 14);
    ck_assert_str_eq(notes(), "one two three");
    close(far);
}
END_TEST

static size_t consume_whole_message(struct record *record, const char *data, size_t size)
{
    return size < 3 * MIB ? 0 : consume_pattern(record, data, size);
}

START_TEST(a_large_message_is_gathered_into_one_offer)
{
    near.consume = consume_whole_message;
    accept_stream(_i, recording());
    peer_send_pattern(far, 0, 3 * MIB);
    RUN_UNTIL(near.consumed == 3 * MIB);
    close(far);
}
END_TEST

static void queue_tick(struct record *record, enum event event)
{
    if (event == ON_DATA)
        ck_ok(rota_next_tick(record->stream.loop, note_arg, (void *)"tick"));
}

START_TEST(ticks_run_between_offers)
{
    near.consume = consume_line;
    near.react = queue_tick;
    accept_stream(OVER_IPV4, recording());
    peer_send_text(far, "a\nb\n");
    RUN_UNTIL(near.consumed == 4);
    ck_assert_str_eq(notes(), "a tick b tick");
    close(far);
}
END_TEST

START_TEST(the_end_follows_the_offers_and_reports_what_is_left)
{
    near.consume = consume_line;
    open_stream(_i, recording());
    peer_send_text(far, "a\nb\nleft");
    shutdown(far, SHUT_WR);
    RUN_UNTIL(near.count[ON_END]);
    expect_idle();
    ck_assert_str_eq(notes(), "a b");
    ck_assert_str_eq(near.offer, "left");
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    close(far);
}
END_TEST

START_TEST(a_stream_with_only_an_end_callback_gets_everything_there)
{
    rota_stream_options options = recording();
    options.on_data = NULL;
    accept_stream(_i, options);
    peer_send_text(far, "all ");
    settle();
    peer_send_text(far, "of it");
    close(far);
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_str_eq(near.offer, "all of it");
}
END_TEST

START_TEST(a_stream_without_input_callbacks_is_not_read_until_it_has_one)
{
    rota_stream_options options = recording();
    options.on_data = NULL;
    options.on_end = NULL;
    open_stream(_i, options);
    peer_send_text(far, "waiting");
    expect_idle();
    ck_assert(peer_can_read(rota_stream_fd(near.stream)));

    options = recording();
    ck_ok(rota_stream_set_options(near.stream, &options));
    ck_assert_int_eq(near.count[ON_DATA], 0);
    RUN_UNTIL(near.consumed == 7);
    close(far);
}
END_TEST

START_TEST(unconsumed_input_may_reach_the_limit_but_not_pass_it)
{
    rota_stream_options options = recording();
    options.input_limit = 1000;
    near.consume = consume_nothing;
    accept_stream(_i, options);
    peer_send_pattern(far, 0, 1000);
    RUN_UNTIL(near.offer_size == 1000);
    settle();
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    peer_send_text(far, "x");
    EXPECT_CLOSE(near, -EMSGSIZE);
    close(far);
}
END_TEST

START_TEST(the_default_input_limit_is_16_mib)
{
    near.consume = consume_nothing;
    accept_stream(OVER_UNIX, recording());
    peer_send_pattern(far, 0, 16 * MIB);
    RUN_UNTIL(near.offer_size == 16 * MIB);
    peer_send_text(far, "x");
    EXPECT_CLOSE(near, -EMSGSIZE);
    close(far);
}
END_TEST

static size_t consume_hundred(struct record *record, const char *data, size_t size)
{
    return size < 100 ? 0 : consume_pattern(record, data, 100);
}

START_TEST(input_that_is_consumed_does_not_count_against_the_limit)
{
    rota_stream_options options = recording();
    options.input_limit = 100;
    near.consume = consume_hundred;
    accept_stream(_i, options);
    peer_send_pattern(far, 0, 50);
    RUN_UNTIL(near.offer_size == 50);
    peer_send_pattern(far, 50, 299950);
    RUN_UNTIL(near.consumed == 300000 || near.count[ON_CLOSE]);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    close(far);
}
END_TEST

START_TEST(a_paused_stream_is_offered_nothing_and_holds_its_peer_back)
{
    near.consume = consume_pattern;
    open_stream(_i, recording());
    ck_ok(rota_stream_pause(near.stream));
    ck_ok(rota_stream_pause(near.stream));
    size_t sent = send_until_blocked(0);
    shutdown(far, SHUT_WR);
    expect_idle();
    ck_ok(rota_stream_resume(near.stream));
    ck_assert_int_eq(near.count[ON_DATA] + near.count[ON_END], 0);
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_uint_eq(near.consumed, sent);
    close(far);
}
END_TEST

START_TEST(a_pause_in_the_callback_holds_back_the_rest_and_the_end)
{
    near.consume = consume_line_and_pause;
    accept_stream(_i, recording());
    peer_send_text(far, "a\nb\nc\n");
    shutdown(far, SHUT_WR);
    for (size_t lines = 1; lines <= 3; lines++) {
        RUN_UNTIL(near.consumed >= 2 * lines);
        settle();
        ck_ok(rota_stream_resume(near.stream));
        ck_assert_uint_eq(near.consumed, 2 * lines);
        ck_assert_int_eq(near.count[ON_END], 0);
    }
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_uint_eq(near.offer_size, 0);
    close(far);
}
END_TEST

/* The callback has consumed all that it was offered, and has paused. */
static void pause_after_a_request(void)
{
    size_t consumed = near.consumed;
    near.consume = consume_line_and_pause;
    peer_send_text(far, "a\n");
    RUN_UNTIL(near.consumed > consumed);
}

START_TEST(a_pause_after_the_last_request_holds_the_peer_back)
{
    open_stream(_i, recording());
    pause_after_a_request();
    near.consumed = 0;
    near.consume = consume_pattern;
    size_t sent = send_until_blocked(0);
    shutdown(far, SHUT_WR);
    expect_idle();
    ck_assert_uint_eq(near.consumed, 0);
    ck_ok(rota_stream_resume(near.stream));
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_uint_eq(near.consumed, sent);
    close(far);
}
END_TEST

START_TEST(a_pause_after_the_last_request_leaves_an_adopted_socket_alone)
{
    adopt_stream(OVER_UNIX, recording());
    pause_after_a_request();
    settle();
    peer_send_text(far, "for another");
    settle();
    peer_expect(rota_stream_fd(near.stream), "for another");
    close(far);
}
END_TEST

START_TEST(a_pause_after_the_last_request_does_not_outlast_a_failed_send)
{
    accept_stream(OVER_UNIX, recording());
    pause_after_a_request();
    ck_ok(shutdown(rota_stream_fd(near.stream), SHUT_WR));
    ck_ok(write_text(&near, "answer"));
    EXPECT_CLOSE(near, -EPIPE);
    close(far);
}
END_TEST

START_TEST(a_pause_after_the_last_request_holds_back_an_error)
{
    accept_stream(OVER_IPV4, recording());
    pause_after_a_request();
    peer_reset(far);
    expect_idle();
    ck_ok(rota_stream_resume(near.stream));
    EXPECT_CLOSE(near, -ECONNRESET);
}
END_TEST

/* No step waits, because whether a wait must set a timer depends on the clock. */
static uint64_t system_calls_for_requests(void)
{
    uint64_t before = stats_now().system_calls;
    for (int i = 0; i < 10; i++) {
        size_t consumed = near.consumed;
        peer_send_text(far, "a\n");
        while (near.consumed == consumed)
            step_now();
        ck_ok(rota_stream_resume(near.stream));
    }
    return stats_now().system_calls - before;
}

START_TEST(a_pause_between_requests_takes_no_system_call)
{
    accept_stream(OVER_UNIX, recording());
    settle();
    uint64_t unpaused = system_calls_for_requests();
    near.consume = consume_line_and_pause;
    ck_assert_uint_le(system_calls_for_requests(), unpaused);
    close(far);
}
END_TEST

START_TEST(a_resume_offers_what_was_refused_without_new_input)
{
    near.consume = consume_nothing;
    accept_stream(_i, recording());
    peer_send_text(far, "later");
    RUN_UNTIL(near.count[ON_DATA]);
    near.consume = NULL;
    ck_ok(rota_stream_pause(near.stream));
    ck_ok(rota_stream_resume(near.stream));
    ck_assert_uint_eq(near.consumed, 0);
    RUN_UNTIL(near.consumed == 5);
    close(far);
}
END_TEST

static size_t consume_hundred_and_pause(struct record *record, const char *data, size_t size)
{
    ck_ok(rota_stream_pause(record->stream));
    return consume_hundred(record, data, size);
}

START_TEST(input_delivered_after_a_pause_does_not_count_against_the_limit)
{
    rota_stream_options options = recording();
    options.input_limit = 200;
    near.consume = consume_hundred_and_pause;
    accept_stream(_i, options);
    peer_send_pattern(far, 0, 30000);
    while (near.consumed < 30000 && !near.count[ON_CLOSE]) {
        rota_stream_resume(near.stream);
        settle();
    }
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    close(far);
}
END_TEST

static size_t consume_line_and_blink(struct record *record, const char *data, size_t size)
{
    ck_ok(rota_stream_pause(record->stream));
    ck_ok(rota_stream_resume(record->stream));
    return consume_line(record, data, size);
}

START_TEST(pausing_and_resuming_within_the_callback_loses_nothing)
{
    near.consume = consume_line_and_blink;
    accept_stream(_i, recording());
    peer_send_text(far, "a\nb\n");
    RUN_UNTIL(near.consumed == 4);
    peer_send_text(far, "c\n");
    RUN_UNTIL(near.consumed == 6);
    ck_assert_str_eq(notes(), "a b c");
    close(far);
}
END_TEST

static size_t consume_too_much(struct record *record, const char *data, size_t size)
{
    (void)record, (void)data;
    return size + 1000;
}

START_TEST(claiming_more_than_was_offered_fails_the_stream)
{
    near.consume = consume_too_much;
    accept_stream(OVER_IPV4, recording());
    peer_send_text(far, "one");
    EXPECT_CLOSE(near, -ERANGE);
    close(far);
}
END_TEST

static size_t note_body(rota_stream stream, const char *data, size_t size, void *word)
{
    (void)stream;
    ck_assert_mem_eq(data, "body", size);
    note(word);
    return size;
}

static size_t consume_line_and_hand_over(struct record *record, const char *data, size_t size)
{
    ck_ok(rota_stream_set_options(record->stream, &(rota_stream_options){.on_data = note_body}));
    ck_assert_ptr_eq(rota_stream_get_arg(record->stream), record);
    ck_ok(rota_stream_set_arg(record->stream, (void *)"successor"));
    ck_assert_str_eq(rota_stream_get_arg(record->stream), "successor");
    return consume_line(record, data, size);
}

START_TEST(new_callbacks_and_a_new_arg_take_over_the_rest)
{
    near.consume = consume_line_and_hand_over;
    accept_stream(_i, recording());
    peer_send_text(far, "head\nbody");
    RUN_UNTIL(near.consumed);
    settle();
    ck_assert_str_eq(notes(), "head successor");
    close(far);
}
END_TEST

START_TEST(reads_go_on_when_the_peer_stops_reading)
{
    near.consume = consume_pattern;
    accept_stream(_i, recording());
    shutdown(far, SHUT_RD);
    settle();
    peer_send_pattern(far, 0, MIB);
    RUN_UNTIL(near.consumed == MIB);
    ck_assert_int_eq(near.count[ON_END] + near.count[ON_CLOSE], 0);
    close(far);
}
END_TEST

START_TEST(a_stream_gives_back_its_input_buffer_once_it_is_consumed)
{
    near.consume = consume_whole_message;
    accept_stream(OVER_UNIX, recording());
    size_t before = bytes_allocated();
    peer_send_pattern(far, 0, 3 * MIB);
    RUN_UNTIL(near.consumed == 3 * MIB);
    RUN_UNTIL(bytes_allocated() < before + 256 * KIB);
    close(far);
}
END_TEST

static size_t peek_and_hand_over(struct record *record, const char *data, size_t size)
{
    consume_line_and_hand_over(record, data, size);
    return 0;
}

START_TEST(new_callbacks_are_offered_what_the_old_one_only_peeked_at)
{
    near.consume = peek_and_hand_over;
    accept_stream(OVER_UNIX, recording());
    peer_send_text(far, "body");
    settle();
    ck_assert_str_eq(notes(), "successor");
    close(far);
}
END_TEST

static size_t take_all(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)arg;
    note("took");
    return size;
}

static size_t peek_and_lower_limit(struct record *record, const char *data, size_t size)
{
    rota_stream_options options = recording();
    options.on_data = take_all;
    options.input_limit = 2;
    ck_ok(rota_stream_set_options(record->stream, &options));
    return consume_nothing(record, data, size);
}

START_TEST(what_is_left_for_new_callbacks_does_not_count_against_the_limit)
{
    near.consume = peek_and_lower_limit;
    accept_stream(OVER_UNIX, recording());
    peer_send_text(far, "body");
    settle();
    ck_assert_str_eq(notes(), "took");
    close(far);
}
END_TEST

static size_t set_deadline_and_wait(struct record *record, const char *data, size_t size)
{
    rota_stream_options options = recording();
    options.idle_timeout = rota_seconds(100);
    ck_ok(rota_stream_set_options(record->stream, &options));
    return consume_nothing(record, data, size);
}

START_TEST(setting_a_deadline_while_waiting_for_more_input_does_not_spin)
{
    near.consume = set_deadline_and_wait;
    accept_stream(OVER_UNIX, recording());
    peer_send_text(far, "part");
    settle();
    peer_send_text(far, "ial");
    settle();
    ck_assert_int_eq(near.count[ON_DATA], 2);
    close(far);
}
END_TEST

void add_tests(void)
{
    add_loop_test(input_is_offered_as_it_arrives, KIND_COUNT);
    add_loop_test(the_rest_is_offered_again_while_the_callback_makes_progress, FAMILY_COUNT);
    add_loop_test(the_rest_is_joined_to_what_arrives_next, FAMILY_COUNT);
    add_loop_test(a_large_message_is_gathered_into_one_offer, FAMILY_COUNT);
    add_test(ticks_run_between_offers);
    add_loop_test(the_end_follows_the_offers_and_reports_what_is_left, FAMILY_COUNT);
    add_loop_test(a_stream_with_only_an_end_callback_gets_everything_there, FAMILY_COUNT);
    add_loop_test(a_stream_without_input_callbacks_is_not_read_until_it_has_one, FAMILY_COUNT);
    add_loop_test(unconsumed_input_may_reach_the_limit_but_not_pass_it, FAMILY_COUNT);
    add_test(the_default_input_limit_is_16_mib);
    add_loop_test(input_that_is_consumed_does_not_count_against_the_limit, FAMILY_COUNT);
    add_loop_test(a_paused_stream_is_offered_nothing_and_holds_its_peer_back, FAMILY_COUNT);
    add_loop_test(a_pause_in_the_callback_holds_back_the_rest_and_the_end, FAMILY_COUNT);
    add_loop_test(a_pause_after_the_last_request_holds_the_peer_back, KIND_COUNT);
    add_test(a_pause_after_the_last_request_leaves_an_adopted_socket_alone);
    add_test(a_pause_after_the_last_request_does_not_outlast_a_failed_send);
    add_test(a_pause_after_the_last_request_holds_back_an_error);
    add_test(a_pause_between_requests_takes_no_system_call);
    add_loop_test(a_resume_offers_what_was_refused_without_new_input, FAMILY_COUNT);
    add_loop_test(input_delivered_after_a_pause_does_not_count_against_the_limit, FAMILY_COUNT);
    add_loop_test(pausing_and_resuming_within_the_callback_loses_nothing, FAMILY_COUNT);
    add_test(claiming_more_than_was_offered_fails_the_stream);
    add_loop_test(new_callbacks_and_a_new_arg_take_over_the_rest, FAMILY_COUNT);
    add_loop_test(reads_go_on_when_the_peer_stops_reading, FAMILY_COUNT);
    add_test(a_stream_gives_back_its_input_buffer_once_it_is_consumed);
    add_test(new_callbacks_are_offered_what_the_old_one_only_peeked_at);
    add_test(what_is_left_for_new_callbacks_does_not_count_against_the_limit);
    add_test(setting_a_deadline_while_waiting_for_more_input_does_not_spin);
}
