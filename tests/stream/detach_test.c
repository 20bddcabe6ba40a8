/* Giving a stream's descriptor back with its unconsumed input, and putting input back. */
#include "tests/support/core.h"
#include "tests/support/outcome.h"
#include "tests/support/recorder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>

static struct {
    int calls;
    int fd;
    char *input;
    size_t size;
} detached;

static void record_detach(rota_loop *unused, int fd, const char *input, size_t size, void *arg)
{
    (void)unused;
    ck_assert_ptr_eq(arg, &detached);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    detached.calls++;
    detached.fd = fd;
    detached.input = calloc(1, size + 1);
    memcpy(detached.input, input, size);
    detached.size = size;
}

static void start_detaching(void)
{
    ck_ok(rota_stream_detach(near.stream, record_detach, &detached));
    ck_assert_int_eq(detached.calls, 0);
    ck_assert_int_eq(write_text(&near, "late"), -ESTALE);
}

static int finish_detaching(void)
{
    EXPECT_CLOSE(near, 0);
    ck_assert_int_eq(detached.calls, 1);
    ck_assert_int_ge(detached.fd, 0);
    return detached.fd;
}

static void clean_up(void)
{
    free(detached.input);
    close(detached.fd);
    close(far);
}

static size_t consume_one_line(struct record *record, const char *data, size_t size)
{
    const char *end = memchr(data, '\n', size);
    return end && record->consumed == 0 ? (size_t)(end + 1 - data) : 0;
}

START_TEST(the_connection_comes_back_untouched_with_what_was_not_consumed)
{
    near.consume = consume_one_line;
    open_stream(_i, recording());
    peer_send_text(far, "head\nbo");
    RUN_UNTIL(near.count[ON_DATA] == 2);
    ck_assert_int_eq(write_pattern(&near, MIB), 1);
    start_detaching();
    peer_expect_pattern(far, 0, MIB);
    int fd = finish_detaching();
    ck_assert_str_eq(detached.input, "bo");

    peer_send_text(far, "dy");
    peer_expect(fd, "dy");
    peer_send_text(fd, "reply");
    peer_expect(far, "reply");
    ck_assert(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    clean_up();
}
END_TEST

static size_t detach_after_one_line(struct record *record, const char *data, size_t size)
{
    start_detaching();
    return consume_one_line(record, data, size);
}

START_TEST(on_data_may_detach_and_what_it_leaves_goes_with_the_descriptor)
{
    near.consume = detach_after_one_line;
    open_stream(_i, recording());
    peer_send_text(far, "head\nbody");
    finish_detaching();
    ck_assert_str_eq(detached.input, "body");
    clean_up();
}
END_TEST

static void detach_on_end(struct record *record, enum event event)
{
    (void)record;
    if (event == ON_END)
        start_detaching();
}

START_TEST(so_may_on_end)
{
    near.consume = consume_one_line;
    near.react = detach_on_end;
    accept_stream(_i, recording());
    peer_send_text(far, "head\nbody");
    ck_ok(shutdown(far, SHUT_WR));
    finish_detaching();
    ck_assert_str_eq(detached.input, "body");
    clean_up();
}
END_TEST

static void detach_now(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    start_detaching();
}

static void detach_after_end(struct record *record, enum event event)
{
    (void)record;
    if (event == ON_END)
        ck_ok(rota_microtask(loop, detach_now, NULL));
}

START_TEST(input_goes_on_when_the_next_stream_ends_output_again)
{
    connect_stream(_i, recording());
    ck_ok(rota_stream_shutdown(near.stream));
    peer_expect_end(far);
    await_loopback();
    start_detaching();
    int fd = finish_detaching();
    near = (struct record){0};
    adopt_reader(fd);
    ck_ok(rota_stream_shutdown(near.stream));
    settle();
    peer_send_text(far, "answer");
    close(far);
    EXPECT_CLOSE(near, 0);
    ck_assert_uint_eq(near.consumed, strlen("answer"));
    free(detached.input);
}
END_TEST

START_TEST(what_on_end_has_had_is_not_given_back_later)
{
    near.consume = consume_nothing;
    near.react = detach_after_end;
    accept_stream(OVER_UNIX, recording());
    peer_send_text(far, "body");
    ck_ok(shutdown(far, SHUT_WR));
    finish_detaching();
    ck_assert_str_eq(near.offer, "body");
    ck_assert_str_eq(detached.input, "");
    clean_up();
}
END_TEST

START_TEST(a_connection_that_is_adopted_as_accepted_has_backpressure)
{
    int fds[2];
    connected_pair(OVER_UNIX, fds);
    far = fds[1];
    near.consume = consume_by_echoing;
    rota_stream_options options = recording();
    ck_ok(rota_stream_adopt_accepted(loop, fds[0], &options, &near, &near.stream));
    size_t sent = send_until_blocked(0);
    ck_assert_int_lt(rota_stream_queued(near.stream), MIB);
    peer_expect_pattern(far, 0, sent);
    close(far);
}
END_TEST

static void detach_on_data(struct record *record, enum event event)
{
    if (event == ON_DATA && record->consumed >= 20 * KIB)
        start_detaching();
}

/* io_uring has received more by the time that it hears of the detach. */
START_TEST(no_byte_is_lost_from_a_flood_that_moves_to_another_loop)
{
    near.consume = consume_pattern;
    open_stream(_i, recording());
    near.react = detach_on_data;
    size_t sent = 0;
    while (!near.count[ON_CLOSE]) {
        char chunk[3000];
        for (int i = 0; i < 8; i++) {
            fill_pattern(chunk, sent, sizeof chunk);
            sent += peer_send_some(far, chunk, sizeof chunk);
        }
        step_now();
    }
    int fd = finish_detaching();

    remake_loop((rota_loop_options){0});
    near = (struct record){.consume = consume_pattern, .consumed = near.consumed};
    adopt_reader(fd);
    ck_ok(rota_stream_unread(near.stream, detached.input, detached.size));
    peer_send_pattern(far, sent, 100 * KIB);
    RUN_UNTIL(near.consumed == sent + 100 * KIB);
    free(detached.input);
    close(far);
}
END_TEST

START_TEST(a_connection_that_has_gone_to_another_process_outlives_this_ones_copy)
{
    accept_stream(_i, recording());
    start_detaching();
    int fd = finish_detaching();
    pid_t child = fork();
    if (child == 0) {
        sleep_ms(20);
        _exit(send(fd, "from the child", 14, 0) != 14);
    }
    close(fd);
    free_loop();
    peer_expect(far, "from the child");
    peer_expect_end(far);
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    free(detached.input);
    close(far);
}
END_TEST

START_TEST(a_pipe_comes_back_under_its_own_number_with_its_own_flags)
{
    int fd = pipe_end(0), flags = fcntl(fd, F_GETFL);
    near.consume = consume_nothing;
    adopt_reader(fd);
    peer_send_text(far, "kept");
    RUN_UNTIL(near.count[ON_DATA]);
    start_detaching();
    ck_assert_int_eq(finish_detaching(), fd);
    ck_assert_int_eq(fcntl(fd, F_GETFL), flags);
    ck_assert_str_eq(detached.input, "kept");
    clean_up();
}
END_TEST

static void store_fd(rota_loop *unused, int fd, const char *input, size_t size, void *place)
{
    (void)unused, (void)input, (void)size;
    *(int *)place = fd;
}

START_TEST(two_streams_that_are_piped_together_both_come_back_untouched)
{
    int pair[2], other_fd = -1;
    rota_stream other;
    accept_stream(OVER_IPV4, recording());
    ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    ck_ok(rota_stream_adopt(loop, pair[0], &(rota_stream_options){0}, NULL, &other));
    ck_ok(rota_stream_pipe(near.stream, other, NULL, NULL));
    ck_ok(rota_stream_pipe(other, near.stream, NULL, NULL));
    ck_assert_int_eq(write_pattern(&near, 8 * MIB), 1);
    start_detaching();
    ck_ok(rota_stream_detach(other, store_fd, &other_fd));
    RUN_UNTIL(other_fd >= 0);
    peer_expect_pattern(far, 0, 8 * MIB);
    peer_send_text(finish_detaching(), "more");
    peer_expect(far, "more");
    peer_send_text(other_fd, "more");
    peer_expect(pair[1], "more");
    close(other_fd);
    close(pair[1]);
    clean_up();
}
END_TEST

enum { PEER_LEAVES, PEER_STALLS, ABORTED, LOOP_FREED, MISHAPS };

START_TEST(a_detach_that_cannot_send_its_output_gives_an_error_and_closes)
{
    use_clock(ROTA_CLOCK_MANUAL);
    connect_stream(OVER_IPV4, recording());
    ck_assert_int_eq(write_pattern(&near, 4 * MIB), 1);
    start_detaching();
    run_for_ms(60);
    if (_i == PEER_LEAVES)
        peer_reset(far);
    else if (_i == ABORTED)
        ck_ok(rota_stream_abort(near.stream));
    else if (_i == LOOP_FREED)
        free_loop();
    while (!near.count[ON_CLOSE]) {
        ck_ok(rota_advance_clock(loop, rota_seconds(_i == PEER_STALLS ? 10 : 0)));
        settle();
    }
    const int errors[] = {-ECONNRESET, -ETIMEDOUT, -ECONNABORTED, -ECANCELED};
    ck_assert_int_eq(detached.calls, 1);
    ck_assert_int_eq(detached.fd, errors[_i]);
    ck_assert_int_eq(near.status, errors[_i]);
    free(detached.input);
    if (_i != PEER_LEAVES)
        close(far);
}
END_TEST

START_TEST(what_cannot_be_detached_stays_a_stream)
{
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    rota_stream connecting;
    ck_ok(rota_connect(loop, address.text, NULL, NULL, &connecting));
    ck_assert_int_eq(rota_stream_detach(connecting, record_detach, NULL), -ENOTCONN);
    ck_ok(rota_stream_abort(connecting));
    ck_assert_int_eq(rota_stream_detach(connecting, record_detach, NULL), -ESTALE);

    rota_stream_options options = recording();
    options.receive_fds = true;
    adopt_stream(OVER_UNIX, options);
    ck_assert_int_eq(rota_stream_detach(near.stream, NULL, NULL), -EINVAL);
    rota_stream sender;
    ck_ok(rota_stream_adopt(loop, far, NULL, NULL, &sender));
    ck_ok(rota_stream_write_fd(sender, "x", 1, listening));
    RUN_UNTIL(near.consumed);
    ck_assert_int_eq(rota_stream_detach(near.stream, record_detach, NULL), -EBUSY);
    ck_ok(close(rota_stream_take_fd(near.stream)));
    start_detaching();
    close(finish_detaching());
    free(detached.input);
    close(listening);
}
END_TEST

START_TEST(an_awaited_detach_gives_a_value_that_owns_the_descriptor)
{
    rota_stream_options options = recording();
    options.on_data = NULL;
    options.on_end = NULL;
    accept_stream(_i, options);
    peer_send_text(far, "head\nbody");
    rota_value line = value_of(rota_stream_read_until(near.stream, "\n", 100));
    rota_value_free(&line);
    rota_value value = value_of(rota_stream_detach_async(near.stream));
    ck_assert_str_eq(value.data, "body");
    ck_assert_uint_eq(value.size, 4);
    peer_send_text((int)value.result, "reply");
    rota_value_free(&value);
    peer_expect(far, "reply");
    peer_expect_end(far);
    ck_result(rota_stream_detach_async(near.stream), -ESTALE);
    close(far);
}
END_TEST

START_TEST(unread_bytes_go_in_front_of_those_that_are_kept)
{
    near.consume = consume_nothing;
    accept_stream(OVER_IPV4, recording());
    peer_send_text(far, "three");
    RUN_UNTIL(near.count[ON_DATA]);
    ck_ok(rota_stream_unread(near.stream, "two ", 4));
    ck_ok(rota_stream_unread(near.stream, "one ", 4));
    ck_ok(rota_stream_unread(near.stream, NULL, 0));
    ck_assert_int_eq(rota_stream_unread(near.stream, NULL, 1), -EINVAL);
    ck_assert_int_eq(near.count[ON_DATA], 1);
    settle();
    ck_assert_str_eq(near.offer, "one two three");
    close(far);
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_int_eq(rota_stream_unread(near.stream, "late", 4), -EPIPE);
}
END_TEST

static size_t try_to_unread(struct record *record, const char *data, size_t size)
{
    ck_assert_int_eq(rota_stream_unread(record->stream, data, size), -EBUSY);
    return size;
}

START_TEST(on_data_cannot_unread_since_it_has_the_input_in_hand)
{
    near.consume = try_to_unread;
    accept_stream(OVER_IPV4, recording());
    peer_send_text(far, "x");
    RUN_UNTIL(near.consumed);
    close(far);
}
END_TEST

START_TEST(an_awaited_search_looks_at_unread_bytes_even_after_the_end)
{
    adopt_stream(OVER_UNIX, (rota_stream_options){.on_open = recording().on_open});
    peer_send_text(far, "no line end");
    close(far);
    ck_result(rota_stream_read_until(near.stream, "\n", 100), -ROTA_EEOF);
    ck_ok(rota_stream_unread(near.stream, "a\n", 2));
    ck_result(rota_stream_read_until(near.stream, "\n", 100), 2);
    ck_result(rota_stream_read(near.stream, 100), 11);
    ck_result(rota_stream_read(near.stream, 100), 0);
}
END_TEST

void add_tests(void)
{
    add_loop_test(the_connection_comes_back_untouched_with_what_was_not_consumed, KIND_COUNT);
    add_loop_test(on_data_may_detach_and_what_it_leaves_goes_with_the_descriptor, KIND_COUNT);
    add_loop_test(so_may_on_end, FAMILY_COUNT);
    add_loop_test(input_goes_on_when_the_next_stream_ends_output_again, FAMILY_COUNT);
    add_test(what_on_end_has_had_is_not_given_back_later);
    add_test(a_connection_that_is_adopted_as_accepted_has_backpressure);
    add_loop_test(no_byte_is_lost_from_a_flood_that_moves_to_another_loop, KIND_COUNT);
    add_loop_test(a_connection_that_has_gone_to_another_process_outlives_this_ones_copy,
                  FAMILY_COUNT);
    add_test(a_pipe_comes_back_under_its_own_number_with_its_own_flags);
    add_test(two_streams_that_are_piped_together_both_come_back_untouched);
    add_loop_test(a_detach_that_cannot_send_its_output_gives_an_error_and_closes, MISHAPS);
    add_test(what_cannot_be_detached_stays_a_stream);
    add_loop_test(an_awaited_detach_gives_a_value_that_owns_the_descriptor, FAMILY_COUNT);
    add_test(unread_bytes_go_in_front_of_those_that_are_kept);
    add_test(on_data_cannot_unread_since_it_has_the_input_in_hand);
    add_test(an_awaited_search_looks_at_unread_bytes_even_after_the_end);
}
