/* The right outcomes of faults that random calls have found. */
#include "stream/check.h"
#include "tests/support/recorder.h"

#include <poll.h>

static char awaited[16];

static rota_value keep_text(rota_loop *unused, rota_value value, void *arg)
{
    (void)unused, (void)arg;
    ck_assert_uint_lt(value.size, sizeof awaited);
    memcpy(awaited, value.data, value.size);
    rota_value_free(&value);
    return rota_result(0);
}

static size_t await_the_body(struct record *record, const char *data, size_t size)
{
    if (size < strlen("head body"))
        return 0;
    ck_ok(
        rota_promise_drop(rota_then(rota_stream_read(record->stream, 15), keep_text, NULL, NULL)));
    ck_assert_mem_eq(data, "head body", size);
    return strlen("head ");
}

START_TEST(read_awaited_from_on_data_follows_what_that_consumes)
{
    adopt_stream(OVER_UNIX, recording());
    near.consume = await_the_body;
    peer_send_text(far, "head ");
    RUN_UNTIL(near.count[ON_DATA]);
    peer_send_text(far, "body");
    RUN_UNTIL(awaited[0]);
    ck_assert_str_eq(awaited, "body");
    close(far);
}
END_TEST

START_TEST(keep_reading_lets_a_waiting_read_through)
{
    rota_stream_options options = recording();
    accept_stream(OVER_UNIX, options);
    near.consume = consume_nothing;
    peer_send_text(far, "kept");
    RUN_UNTIL(near.count[ON_DATA]);
    ck_assert_int_eq(write_pattern(&near, MIB), 1);
    ck_ok(rota_promise_drop(rota_then(rota_stream_read(near.stream, 15), keep_text, NULL, NULL)));
    settle();
    ck_assert_str_eq(awaited, "");
    options.keep_reading = true;
    ck_ok(rota_stream_set_options(near.stream, &options));
    settle();
    ck_assert_str_eq(awaited, "kept");
    close(far);
}
END_TEST

START_TEST(large_write_that_fails_at_once_counts_as_unsent)
{
    adopt_stream(OVER_UNIX, recording());
    close(far);
    ck_ok(write_pattern(&near, 32 * KIB));
    EXPECT_CLOSE(near, -EPIPE);
    ck_assert_uint_eq(near.unsent, 32 * KIB);
}
END_TEST

static void check_streams(struct record *record, enum event event)
{
    (void)record, (void)event;
    rota__streams_check(loop);
}

START_TEST(a_failed_send_lifts_backpressure_before_any_release)
{
    accept_stream(OVER_UNIX, recording());
    near.react = check_streams;
    ck_assert_int_eq(write_pattern_ref(&near, MIB), 1);
    close(far);
    expect_broken(&near);
    ck_assert_int_eq(near.count[ON_RELEASE], 1);
}
END_TEST

START_TEST(input_can_be_put_back_until_on_end_has_run)
{
    adopt_stream(OVER_UNIX, recording());
    near.consume = consume_nothing;
    ck_ok(shutdown(far, SHUT_WR));
    ck_ok(rota_promise_drop(rota_then(rota_stream_read(near.stream, 1), keep_text, NULL, NULL)));
    RUN_UNTIL(rota_stream_release_reader(near.stream) == 0);
    ck_ok(rota_stream_unread(near.stream, "again", 5));
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_str_eq(near.offer, "again");
    ck_assert_int_eq(rota_stream_unread(near.stream, "late", 4), -EPIPE);
    close(far);
}
END_TEST

static void close_detached(rota_loop *unused, int fd, const char *input, size_t size, void *arg)
{
    (void)unused, (void)input, (void)size, (void)arg;
    ck_ok(close(fd));
}

START_TEST(an_empty_write_behind_what_was_sent_is_released_with_no_error)
{
    adopt_stream(OVER_UNIX, recording());
    ck_ok(write_text(&near, "sent"));
    ck_ok(rota_stream_flush(near.stream));
    ck_ok(write_pattern_ref(&near, 0));
    ck_ok(_i ? rota_stream_abort(near.stream)
             : rota_stream_detach(near.stream, close_detached, NULL));
    RUN_UNTIL(near.count[ON_CLOSE]);
    ck_assert_int_eq(near.count[ON_RELEASE], 1);
    ck_ok(near.release_status);
    close(far);
}
END_TEST

START_TEST(a_small_range_that_cannot_be_sent_is_taken_and_released)
{
    int file = pattern_file(10 * KIB);
    adopt_stream(OVER_UNIX, recording());
    close(far);
    ck_ok(write_pattern_file(&near, file, 10 * KIB));
    EXPECT_CLOSE(near, -EPIPE);
    ck_assert_int_eq(near.release_status, -EPIPE);
    ck_assert_uint_eq(near.unsent, 10 * KIB);
    close(file);
}
END_TEST

static int detach_result = 1;

static void keep_detach_result(rota_loop *unused, int fd, const char *input, size_t size, void *arg)
{
    (void)unused, (void)input, (void)size, (void)arg;
    detach_result = fd < 0 ? fd : close(fd);
}

static size_t detach_with_no_memory(struct record *record, const char *data, size_t size)
{
    (void)data, (void)size;
    ck_ok(rota_stream_detach(record->stream, keep_detach_result, NULL));
    fail_allocation(1);
    return 0;
}

START_TEST(a_detach_fails_if_its_input_cannot_be_kept)
{
    adopt_stream(OVER_UNIX, recording());
    near.consume = detach_with_no_memory;
    /* No block of this size has been made, so keeping it takes the allocator. */
    peer_send_pattern(far, 0, 3 * KIB);
    EXPECT_CLOSE(near, -ENOMEM);
    ck_assert_int_eq(detach_result, -ENOMEM);
    close(far);
}
END_TEST

START_TEST(output_that_is_lost_before_on_open_resets_the_connection)
{
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    rota_stream_options options = recording();
    ck_ok(rota_connect(loop, address.text, &options, &near, &near.stream));
    ck_ok(write_text(&near, "lost"));
    /* The kernel connects while the loop stands still. */
    ck_assert_int_eq(poll(&(struct pollfd){listening, POLLIN}, 1, 10000), 1);
    far = peer_accept(listening);
    if (_i)
        free_loop();
    else
        ck_ok(rota_stream_abort(near.stream));
    ck_assert_int_eq(peer_drain(far, NULL), -ECONNRESET);
    ck_assert_int_eq(near.count[ON_OPEN], 0);
    close(far);
    close(listening);
}
END_TEST

static int do_no_work(void *arg)
{
    (void)arg;
    return 0;
}

static rota_value count_step(rota_loop *unused, rota_value value, void *count)
{
    (void)unused;
    ++*(int *)count;
    return value;
}

START_TEST(a_job_that_ends_as_its_loop_is_freed_runs_its_handler_once)
{
    int count = 0;
    remake_loop((rota_loop_options){.drain_per_phase = true});
    rota_promise job = rota_job_start_async(loop, do_no_work, NULL);
    ck_ok(rota_promise_drop(rota_then_catch(job, count_step, count_step, &count, NULL)));
    free_loop();
    ck_assert_int_eq(count, 1);
}
END_TEST

void add_tests(void)
{
    add_test(a_job_that_ends_as_its_loop_is_freed_runs_its_handler_once);
    add_test(read_awaited_from_on_data_follows_what_that_consumes);
    add_test(keep_reading_lets_a_waiting_read_through);
    add_test(large_write_that_fails_at_once_counts_as_unsent);
    add_test(a_failed_send_lifts_backpressure_before_any_release);
    add_test(input_can_be_put_back_until_on_end_has_run);
    add_loop_test(an_empty_write_behind_what_was_sent_is_released_with_no_error, 2);
    add_test(a_small_range_that_cannot_be_sent_is_taken_and_released);
    add_test(a_detach_fails_if_its_input_cannot_be_kept);
    add_loop_test(output_that_is_lost_before_on_open_resets_the_connection, 2);
}
