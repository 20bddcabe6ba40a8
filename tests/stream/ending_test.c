/* Streams: half-closing, closing, aborting, and peers that go away. */
#include "tests/support/core.h"
#include "tests/support/kernel.h"
#include "tests/support/recorder.h"

#include <signal.h>

START_TEST(without_an_end_callback_the_stream_sends_its_replies_and_closes)
{
    rota_stream_options options = recording();
    options.on_end = NULL;
    near.consume = consume_by_echoing;
    open_stream(_i, options);
    peer_send_text(far, "request");
    shutdown(far, SHUT_WR);
    peer_expect(far, "request");
    peer_expect_end(far);
    EXPECT_CLOSE(near, 0);
    ck_assert_uint_eq(near.unsent, 0);
    ck_ok(rota_loop_run(loop));
    close(far);
}
END_TEST

static void reply_and_close(rota_loop *unused, void *arg)
{
    (void)unused;
    struct record *record = arg;
    ck_assert_int_ge(write_pattern(record, MIB), 0);
    ck_ok(rota_stream_close(record->stream));
}

START_TEST(a_reply_may_follow_long_after_the_end_of_input)
{
    accept_stream(_i, recording());
    peer_send_text(far, "request");
    shutdown(far, SHUT_WR);
    RUN_UNTIL(near.count[ON_END]);
    ck_ok(rota_timer_start(loop, rota_ms(50), reply_and_close, &near, NULL));
    peer_expect_pattern(far, 0, MIB);
    peer_expect_end(far);
    EXPECT_CLOSE(near, 0);
    close(far);
}
END_TEST

START_TEST(a_shutdown_follows_queued_output_and_leaves_input_open)
{
    open_stream(_i, recording());
    ck_assert_int_eq(write_pattern(&near, MIB), 1);
    ck_ok(rota_stream_shutdown(near.stream));
    peer_expect_pattern(far, 0, MIB);
    peer_expect_end(far);
    peer_send_text(far, "answer");
    RUN_UNTIL(near.consumed == 6);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    close(far);
    EXPECT_CLOSE(near, 0);
    ck_assert_int_eq(near.count[ON_END], 1);
}
END_TEST

START_TEST(a_shutdown_after_the_end_of_input_closes_the_stream)
{
    accept_stream(_i, recording());
    shutdown(far, SHUT_WR);
    RUN_UNTIL(near.count[ON_END]);
    ck_ok(write_text(&near, "bye"));
    ck_ok(rota_stream_shutdown(near.stream));
    peer_expect(far, "bye");
    peer_expect_end(far);
    EXPECT_CLOSE(near, 0);
    close(far);
}
END_TEST

START_TEST(writing_after_a_shutdown_is_refused_and_harms_nothing)
{
    int file = pattern_file(1);
    accept_stream(_i, recording());
    ck_ok(rota_stream_shutdown(near.stream));
    ck_assert_int_eq(write_pattern(&near, 1), -EPIPE);
    ck_assert_int_eq(write_pattern_ref(&near, 1), -EPIPE);
    ck_assert_int_eq(write_pattern_file(&near, file, 1), -EPIPE);
    peer_expect_end(far);
    close(far);
    EXPECT_CLOSE(near, 0);
    ck_assert_int_eq(near.count[ON_RELEASE], 0);
    close(file);
}
END_TEST

START_TEST(a_close_is_seen_at_once_and_finishes_when_the_peer_does)
{
    open_stream(_i, recording());
    settle();
    ck_ok(rota_stream_close(near.stream));
    peer_expect_end(far);
    close(far);
    EXPECT_CLOSE(near, 0);
    ck_assert_int_eq(near.count[ON_END], 0);
    ck_ok(rota_loop_run(loop));
}
END_TEST

START_TEST(unread_input_does_not_cut_a_close_short)
{
    rota_stream_options options = recording();
    if (_i >= FAMILY_COUNT) {
        options.on_data = NULL;
        options.on_end = NULL;
    }
    accept_stream(_i % FAMILY_COUNT, options);
    ck_ok(rota_stream_pause(near.stream));
    peer_send_text(far, "extra bytes");
    reply_and_close(loop, &near);
    peer_send_pattern(far, 0, MIB);
    peer_expect_pattern(far, 0, MIB);
    peer_expect_end(far);
    close(far);
    EXPECT_CLOSE(near, 0);
    ck_assert_int_eq(near.count[ON_DATA] + near.count[ON_DRAIN] + near.count[ON_END], 0);
}
END_TEST

START_TEST(an_abort_resets_the_connection)
{
    accept_stream(_i, recording());
    ck_ok(write_pattern(&near, 10));
    ck_ok(write_pattern_ref(&near, 20));
    ck_ok(rota_stream_abort(near.stream));
    ck_assert_int_eq(near.count[ON_RELEASE] + near.count[ON_CLOSE], 0);
    size_t received;
    ck_assert_int_eq(peer_drain(far, &received), _i == OVER_UNIX ? 0 : -ECONNRESET);
    ck_assert_uint_eq(received, 0);
    EXPECT_CLOSE(near, -ECONNABORTED);
    ck_assert_uint_eq(near.unsent, 30);
    ck_assert_int_eq(near.count[ON_RELEASE], 1);
    ck_assert_int_lt(near.release_status, 0);
    close(far);
}
END_TEST

START_TEST(an_abort_cuts_a_close_short_and_counts_what_was_not_sent)
{
    accept_stream(OVER_UNIX, recording());
    reply_and_close(loop, &near);
    settle();
    ck_ok(rota_stream_abort(near.stream));
    EXPECT_CLOSE(near, -ECONNABORTED);
    size_t received;
    ck_ok(peer_drain(far, &received));
    ck_assert_uint_gt(near.unsent, 0);
    ck_assert_uint_eq(received + near.unsent, MIB);
    close(far);
}
END_TEST

START_TEST(a_reset_closes_the_stream_without_an_end)
{
    accept_stream(_i, recording());
    settle();
    peer_reset(far);
    EXPECT_CLOSE(near, -ECONNRESET);
    ck_assert_int_eq(near.count[ON_END], 0);
}
END_TEST

START_TEST(a_peer_that_leaves_releases_blocked_output)
{
    open_stream(_i, recording());
    ck_assert_int_eq(write_pattern_ref(&near, 2 * MIB), 1);
    settle();
    peer_reset(far);
    expect_broken(&near);
    ck_assert_uint_gt(near.unsent, MIB);
    ck_assert_int_eq(near.count[ON_RELEASE], 1);
    ck_assert_int_lt(near.release_status, 0);
    ck_assert_int_eq(near.count[ON_DRAIN], 0);
}
END_TEST

START_TEST(a_peer_that_leaves_during_a_close_makes_it_unclean)
{
    accept_stream(_i, recording());
    reply_and_close(loop, &near);
    settle();
    peer_reset(far);
    expect_broken(&near);
    ck_assert_uint_gt(near.unsent, 0);
}
END_TEST

START_TEST(a_paused_stream_sleeps_through_a_reset_and_learns_of_it_later)
{
    accept_stream(OVER_IPV4, recording());
    ck_ok(rota_stream_pause(near.stream));
    settle();
    peer_reset(far);
    expect_idle();
    ck_ok(_i ? write_text(&near, "hello?") : rota_stream_resume(near.stream));
    expect_broken(&near);
    ck_assert_int_eq(near.count[ON_END], 0);
}
END_TEST

START_TEST(writing_to_a_peer_that_has_gone_raises_no_signal)
{
    signal(SIGPIPE, SIG_DFL);
    int file = pattern_file(MIB);
    accept_stream(_i % FAMILY_COUNT, recording());
    close(far);
    RUN_UNTIL(near.count[ON_END]);
    while (!near.count[ON_CLOSE]) {
        int way = _i / FAMILY_COUNT;
        if (way == 2)
            write_pattern_file(&near, file, 10);
        else
            write_pattern(&near, way ? 10 : 32 * KIB);
        settle();
    }
    expect_broken(&near);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    ck_assert(!sigismember(&blocked, SIGPIPE));
    ck_assert(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
    close(file);
}
END_TEST

/* macOS answers so while a socket is being torn down. */
START_TEST(eprototype_is_reported_once_as_a_reset)
{
    accept_stream(OVER_IPV4, recording());
    deny_system_call("sendto", EPROTOTYPE);
    deny_system_call("sendmsg", EPROTOTYPE);
    write_pattern(&near, 32 * KIB);
    close(far);
    EXPECT_CLOSE(near, -ECONNRESET);
}
END_TEST

void add_tests(void)
{
    repeat_tests_after(ask_for_loop_fd);
    add_loop_test(without_an_end_callback_the_stream_sends_its_replies_and_closes, KIND_COUNT);
    add_loop_test(a_reply_may_follow_long_after_the_end_of_input, FAMILY_COUNT);
    add_loop_test(a_shutdown_follows_queued_output_and_leaves_input_open, KIND_COUNT);
    add_loop_test(a_shutdown_after_the_end_of_input_closes_the_stream, FAMILY_COUNT);
    add_loop_test(writing_after_a_shutdown_is_refused_and_harms_nothing, FAMILY_COUNT);
    add_loop_test(a_close_is_seen_at_once_and_finishes_when_the_peer_does, KIND_COUNT);
    add_loop_test(unread_input_does_not_cut_a_close_short, 2 * FAMILY_COUNT);
    add_loop_test(an_abort_resets_the_connection, FAMILY_COUNT);
    add_test(an_abort_cuts_a_close_short_and_counts_what_was_not_sent);
    add_loop_test(a_reset_closes_the_stream_without_an_end, TCP_FAMILY_COUNT);
    add_loop_test(a_peer_that_leaves_releases_blocked_output, KIND_COUNT);
    add_loop_test(a_peer_that_leaves_during_a_close_makes_it_unclean, FAMILY_COUNT);
    add_loop_test(a_paused_stream_sleeps_through_a_reset_and_learns_of_it_later, 2);
    add_loop_test(writing_to_a_peer_that_has_gone_raises_no_signal, 3 * FAMILY_COUNT);
    add_test(eprototype_is_reported_once_as_a_reset);
}
