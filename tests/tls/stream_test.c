/* TLS: a stream behaves the same with it as without. */
#include "tests/support/tls_pair.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const rota_tls_options defaults;

static int write_pattern(rota_stream stream, size_t offset, size_t size)
{
    char *bytes = new_pattern(offset, size);
    int result = rota_stream_write(stream, bytes, size);
    free(bytes);
    ck_assert_int_ge(result, 0);
    return result;
}

static void count_release(rota_loop *unused, int status, void *count)
{
    (void)unused;
    ck_ok(status);
    ++*(int *)count;
}

START_TEST(what_is_written_before_the_handshake_arrives_before_a_clean_end)
{
    static const size_t sizes[] = {1, 16384, 16385, 3 << 20};
    rota_filter *filter = new_client_filter(defaults);
    dial(serve(new_server_filter(defaults)).text, filter);
    rota_tls_free(filter);
    write_pattern(client.stream, 0, sizes[_i]);
    ck_ok(rota_stream_close(client.stream));
    RUN_UNTIL(server.ended);
    ck_assert_uint_eq(server.received, sizes[_i]);
    ck_ok(rota_stream_close(server.stream));
    RUN_UNTIL(client.closed && server.closed);
    ck_ok(client.status);
    ck_ok(server.status);
}

START_TEST(copies_references_and_files_keep_their_order)
{
    enum { PIECE = 200001 };
    shake_hands(defaults, defaults);
    int file = pattern_file(4 * (size_t)PIECE);
    char *borrowed = new_pattern(10, PIECE);
    int released = 0;
    write_pattern(server.stream, 0, 10);
    ck_assert_int_ge(
        rota_stream_write_ref(server.stream, borrowed, PIECE, count_release, &released), 0);
    ck_assert_int_ge(
        rota_stream_write_file(server.stream, file, 10 + PIECE, PIECE, count_release, &released),
        0);
    write_pattern(server.stream, 10 + 2 * PIECE, PIECE);
    RUN_UNTIL(client.received == 10 + 3 * PIECE && released == 2);
    free(borrowed);
    close(file);
}

START_TEST(a_half_closed_client_still_gets_its_reply)
{
    shake_hands(defaults, defaults);
    ck_ok(rota_stream_shutdown(client.stream));
    RUN_UNTIL(server.ended);
    write_pattern(server.stream, 0, 100000);
    ck_ok(rota_stream_close(server.stream));
    RUN_UNTIL(client.closed && server.closed);
    ck_assert_uint_eq(client.received, 100000);
    ck_ok(client.status);
    ck_ok(server.status);
}

START_TEST(truncation_is_not_a_clean_end)
{
    shake_hands(defaults, defaults);
    write_pattern(server.stream, 0, 1000);
    ck_ok(rota_stream_flush(server.stream));
    ck_ok(shutdown(rota_stream_fd(server.stream), SHUT_WR));
    RUN_UNTIL(client.closed);
    ck_assert_uint_eq(client.received, 1000);
    ck_assert(!client.ended);
    ck_assert_int_eq(client.status, -ROTA_ETRUNCATED);
}

START_TEST(a_damaged_record_is_an_error)
{
    static const char record[32] = {23, 3, 3, 0, 27};
    shake_hands(defaults, defaults);
    peer_send(rota_stream_fd(client.stream), record, sizeof record);
    RUN_UNTIL(server.closed);
    ck_assert_int_eq(server.status, -ROTA_ETLS);
    ck_assert_uint_eq(server.received, 0);
}

START_TEST(plaintext_held_by_a_pause_mid_record_comes_on_resume)
{
    shake_hands(defaults, defaults);
    server.pause_at = 10;
    write_pattern(client.stream, 0, 5000);
    ck_ok(rota_stream_shutdown(client.stream));
    RUN_UNTIL(server.received == 10);
    run_for_ms(20);
    ck_assert(server.received == 10 && !server.ended);
    ck_ok(rota_stream_resume(server.stream));
    RUN_UNTIL(server.ended);
    ck_assert_uint_eq(server.received, 5000);
}

START_TEST(backpressure_reaches_the_writer)
{
    shake_hands(defaults, defaults);
    ck_ok(rota_stream_pause(server.stream));
    size_t written = 0;
    for (int full = 0; !full; written += 10000)
        full = write_pattern(client.stream, written, 10000);
    ck_assert_int_lt(rota_stream_queued(client.stream), 300000);
    ck_assert_int_eq(client.drains, 0);
    ck_ok(rota_stream_resume(server.stream));
    RUN_UNTIL(server.received == written && client.drains == 1);
}

START_TEST(pipelined_replies_share_one_record)
{
    shake_hands(defaults, defaults);
    run_for_ms(10);
    ck_ok(rota_stream_pause(server.stream));
    run_for_ms(2);
    for (size_t i = 0; i < 16; i++)
        write_pattern(client.stream, i * 10, 10);
    unsigned char wire[1024];
    ssize_t size = peer_receive_some(rota_stream_fd(server.stream), wire, sizeof wire);
    ck_assert_int_gt(size, 160);
    ck_assert_int_eq(5 + (wire[3] << 8 | wire[4]), size);
}

static size_t upgrade_on_request(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    if (size < 9)
        return 0;
    ck_assert_mem_eq(data, "STARTTLS\n", 9);
    rota_stream_options options = side_options(new_server_filter(defaults));
    ck_ok(rota_stream_set_options(stream, &options));
    rota_tls_free(options.filter);
    return 9;
}

/* Bytes that follow the request are either the start of the handshake, or an injection. */
START_TEST(a_filter_can_be_added_to_an_open_stream)
{
    int fds[2];
    connected_pair(OVER_IPV4, fds);
    rota_stream_options plain = {.on_data = upgrade_on_request};
    ck_ok(rota_stream_adopt(loop, fds[0], &plain, &server, NULL));
    ck_ok(rota_stream_adopt(loop, fds[1], NULL, &client, &client.stream));
    const char *request = _i ? "STARTTLS\ninjected plain text" : "STARTTLS\n";
    ck_ok(rota_stream_write(client.stream, request, strlen(request)));
    rota_stream_options options =
        side_options(new_client_filter((rota_tls_options){.server_name = "a.test"}));
    ck_ok(rota_stream_set_options(client.stream, &options));
    rota_tls_free(options.filter);
    write_pattern(client.stream, 0, 100);
    RUN_UNTIL(server.received == 100 || server.closed);
    ck_assert_int_eq(server.status, _i ? -ROTA_ETLS : 0);
    ck_assert_uint_eq(server.received, _i ? 0 : 100);
}

START_TEST(each_allocation_may_fail)
{
    rota_filter *calling = new_client_filter(defaults);
    rota_filter *serving = new_server_filter(defaults);
    char *bytes = new_pattern(0, 100000);
    for (size_t n = 1;; n++) {
        remake_loop((rota_loop_options){0});
        rota_listener listener;
        rota_listener_options listening = {.stream = side_options(serving)};
        ck_ok(rota_listen(loop, "127.0.0.1:0", &listening, &server, &listener));
        client = server = (struct side){0};
        rota_stream_options options = side_options(calling);
        fail_allocation(n);
        int error =
            rota_connect(loop, address_of(listener).text, &options, &client, &client.stream);
        if (error) {
            ck_assert_int_eq(error, -ENOMEM);
            continue;
        }
        rota_stream_write(client.stream, bytes, 100000);
        RUN_UNTIL(server.received == 100000 || client.closed);
        bool failed = allocation_failed();
        fail_allocation(0);
        ck_assert(failed || !client.closed);
        if (!failed)
            break;
    }
    free(bytes);
    rota_tls_free(calling);
    rota_tls_free(serving);
}

START_TEST(a_handshake_does_not_wait_for_a_rate_limit)
{
    rota_rate_limit limit;
    ck_ok(rota_rate_limit_new(loop, &(rota_rate_limit_options){.write_rate = 1}, &limit));
    rota_filter *filter = new_client_filter(defaults);
    dial(serve(new_server_filter(defaults)).text, filter);
    rota_tls_free(filter);
    ck_ok(rota_stream_set_rate_limit(client.stream, limit));
    RUN_UNTIL(client.opened || client.closed);
    ck_assert(client.opened);
}
END_TEST

void add_tests(void)
{
    add_test(a_handshake_does_not_wait_for_a_rate_limit);
    add_loop_test(what_is_written_before_the_handshake_arrives_before_a_clean_end, 4);
    add_test(copies_references_and_files_keep_their_order);
    add_test(a_half_closed_client_still_gets_its_reply);
    add_test(truncation_is_not_a_clean_end);
    add_test(a_damaged_record_is_an_error);
    add_test(plaintext_held_by_a_pause_mid_record_comes_on_resume);
    add_test(backpressure_reaches_the_writer);
    add_test(pipelined_replies_share_one_record);
    add_loop_test(a_filter_can_be_added_to_an_open_stream, 2);
    add_test(each_allocation_may_fail);
}
