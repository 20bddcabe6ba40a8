/* Serving a stream from an async function, and formatted writes. */
#include "tests/support/recorder.h"

#include <stdlib.h>

static int64_t last_result;

static void number_lines(rota_stream stream, void *arg)
{
    (void)arg;
    rota_value line;
    for (int n = 1; (last_result = rota_await(rota_stream_read_until(stream, "\n", 64), &line)) > 0;
         n++) {
        ck_ok(rota_stream_printf(stream, "%d: %s", n, (char *)line.data));
        rota_value_free(&line);
    }
    rota_stream_printf(stream, "end");
}

static rota_stream_options numbering(void)
{
    rota_stream_options options = recording();
    options.on_open_async = number_lines;
    return options;
}

START_TEST(the_function_reads_all_input_and_its_return_closes_the_stream)
{
    open_stream(_i, numbering());
    peer_send_text(far, "a\nb\n");
    ck_ok(shutdown(far, SHUT_WR));
    peer_expect(far, "1: a\n2: b\nend");
    peer_expect_end(far);
    EXPECT_CLOSE(near, 0);
    ck_assert_int_eq(near.count[ON_DATA], 0);
    close(far);
}
END_TEST

START_TEST(a_listener_needs_no_other_callback_and_serves_clients_side_by_side)
{
    rota_listener listener;
    rota_listener_options options = {.stream.on_open_async = number_lines};
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, NULL, &listener));
    int first = peer_connect(address_of(listener).text);
    int second = peer_connect(address_of(listener).text);
    peer_send_text(second, "b\n");
    peer_expect(second, "1: b\n");
    peer_send_text(first, "a\n");
    peer_expect(first, "1: a\n");
    free_loop();
    ck_assert_int_eq(last_result, -ECANCELED);
    close(first);
    close(second);
}
END_TEST

static void outlive(rota_stream stream, void *arg)
{
    (void)arg;
    ck_ok(rota_stream_abort(stream));
    ck_ok(rota_await(rota_sleep(stream.loop, rota_ms(5)), NULL));
    last_result = rota_stream_printf(stream, "late");
}

START_TEST(the_function_may_outlive_its_stream)
{
    rota_stream_options options = recording();
    options.on_open_async = outlive;
    accept_stream(OVER_IPV4, options);
    RUN_UNTIL(last_result);
    ck_assert_int_eq(last_result, -ESTALE);
    EXPECT_CLOSE(near, -ECONNABORTED);
    close(far);
}
END_TEST

static void close_at_once(struct record *record, enum event event)
{
    if (event == ON_OPEN)
        rota_stream_close(record->stream);
}

START_TEST(it_does_not_start_on_a_stream_that_on_open_closed)
{
    near.react = close_at_once;
    accept_stream(OVER_IPV4, numbering());
    peer_expect_end(far);
    close(far);
    EXPECT_CLOSE(near, 0);
    ck_assert_int_eq(last_result, 0);
}
END_TEST

START_TEST(formatted_text_of_any_length_arrives_whole)
{
    static const int sizes[] = {1, 1023, 1024, 1025, 100000};
    accept_stream(OVER_IPV4, recording());
    ck_ok(rota_stream_printf(near.stream, "%s", ""));
    ck_ok(rota_stream_printf(near.stream, "%*d", sizes[_i], 7));
    ck_ok(rota_stream_close(near.stream));
    char *text = calloc(1, (size_t)sizes[_i] + 1);
    peer_receive(far, text, (size_t)sizes[_i]);
    peer_expect_end(far);
    ck_assert_uint_eq(strspn(text, " "), (size_t)sizes[_i] - 1);
    ck_assert_int_eq(text[sizes[_i] - 1], '7');
    free(text);
    close(far);
}
END_TEST

START_TEST(formatted_text_meets_backpressure_and_leaves_no_hole)
{
    accept_stream(OVER_IPV4, recording());
    ck_assert_int_eq(rota_stream_printf(near.stream, "%*d", 1000000, 7), 1);
    fail_allocation(1);
    ck_assert_int_eq(rota_stream_printf(near.stream, "%*d", 5000000, 7), -ENOMEM);
    EXPECT_CLOSE(near, -ENOMEM);
    close(far);
}
END_TEST

void add_tests(void)
{
    add_loop_test(the_function_reads_all_input_and_its_return_closes_the_stream, KIND_COUNT);
    add_test(a_listener_needs_no_other_callback_and_serves_clients_side_by_side);
    add_test(the_function_may_outlive_its_stream);
    add_test(it_does_not_start_on_a_stream_that_on_open_closed);
    add_loop_test(formatted_text_of_any_length_arrives_whole, 5);
    add_test(formatted_text_meets_backpressure_and_leaves_no_hole);
}
