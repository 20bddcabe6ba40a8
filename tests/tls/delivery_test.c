/* TLS: no byte is lost to a failure, and no client is blamed for the server's delay. */
#include "tests/support/outcome.h"
#include "tests/support/tls_pair.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static const rota_tls_options defaults;

static void write_pattern(rota_stream stream, size_t size)
{
    char *bytes = new_pattern(0, size);
    ck_assert_int_ge(rota_stream_write(stream, bytes, size), 0);
    free(bytes);
}

/* Ends the connection beneath the filter, with no close_notify. */
static void truncate_after_output(rota_stream stream)
{
    RUN_UNTIL(rota_stream_queued(stream) == 0);
    ck_ok(shutdown(rota_stream_fd(stream), SHUT_WR));
}

START_TEST(a_pipe_from_a_truncated_source_delivers_all_that_came_and_then_resets)
{
    shake_hands(defaults, defaults);
    int fds[2];
    connected_pair(OVER_IPV4, fds);
    shrink_buffers(fds[0]);
    shrink_buffers(fds[1]);
    rota_stream sink;
    rota_stream_options options = {.high_water = _i ? 2 * (size_t)MIB : 0};
    ck_ok(rota_stream_adopt(loop, fds[0], &options, NULL, &sink));
    ck_ok(rota_stream_pipe(client.stream, sink, NULL, NULL));
    write_pattern(server.stream, MIB);
    /* With the usual mark, the source is held back until the reader has made room. */
    size_t early = _i ? 0 : MIB - MIB / 8;
    peer_expect_pattern(fds[1], 0, early);
    truncate_after_output(server.stream);
    RUN_UNTIL(client.closed);
    ck_assert_int_eq(client.status, -ROTA_ETRUNCATED);
    peer_expect_pattern(fds[1], early, MIB - early);
    ck_assert_int_eq(peer_drain(fds[1], NULL), -ECONNRESET);
    close(fds[1]);
}

START_TEST(a_client_that_leaves_out_close_notify_still_gets_the_replies_that_were_queued)
{
    shake_hands(defaults, defaults);
    ck_ok(rota_stream_pause(client.stream));
    rota_stream_options options;
    ck_ok(rota_stream_get_options(server.stream, &options));
    options.keep_reading = true;
    ck_ok(rota_stream_set_options(server.stream, &options));
    write_pattern(server.stream, 8 * (size_t)MIB);
    truncate_after_output(client.stream);
    RUN_UNTIL(rota_stream_queued(server.stream) == -ESTALE);
    ck_ok(rota_stream_resume(client.stream));
    RUN_UNTIL(client.closed && server.closed);
    ck_assert_uint_eq(client.received, 8 * (size_t)MIB);
    ck_assert_int_eq(server.status, -ROTA_ETRUNCATED);
    ck_assert_uint_eq(server.unsent, 0);
}

START_TEST(the_answer_of_a_server_that_has_left_comes_before_the_error)
{
    shake_hands(defaults, defaults);
    ck_ok(rota_stream_pause(client.stream));
    write_pattern(server.stream, 1000);
    ck_ok(rota_stream_flush(server.stream));
    ck_ok(rota_stream_abort(server.stream));
    RUN_UNTIL(server.closed);
    write_pattern(client.stream, MIB);
    ck_ok(rota_stream_resume(client.stream));
    RUN_UNTIL(client.closed);
    ck_assert_uint_eq(client.received, 1000);
    ck_assert(!client.ended);
    ck_assert_int_eq(client.status, -ECONNRESET);
}

START_TEST(a_peer_that_ends_its_output_before_starttls_does_not_keep_a_plain_stream)
{
    int fds[2];
    connected_pair(OVER_UNIX, fds);
    rota_stream stream;
    ck_ok(rota_stream_adopt(loop, fds[0], NULL, NULL, &stream));
    peer_send_text(fds[1], "STARTTLS\ninjected");
    ck_ok(shutdown(fds[1], SHUT_WR));
    ck_result(rota_stream_read_until(stream, "\n", 100), 9);
    ck_result(rota_stream_read_until(stream, "\n", 100), -ROTA_EEOF);
    rota_stream_options options = {.filter = new_server_filter(defaults)};
    ck_assert_int_eq(rota_stream_set_options(stream, &options), -EPIPE);
    rota_tls_free(options.filter);
    ck_result(rota_stream_read(stream, 100), -ESTALE);
    close(fds[1]);
}

START_TEST(a_filtered_stream_cannot_be_detached)
{
    shake_hands(defaults, defaults);
    rota_promise detached = rota_stream_detach_async(client.stream);
    ck_result(detached, -ENOTSUP);
    write_pattern(client.stream, 10);
    RUN_UNTIL(server.received == 10);
}

/* So few that even a slow machine does all their handshakes well within the limit. */
enum { CLIENTS = 3, LIMIT_MS = 400, MOST_TURNS_BEFORE_A_STALL = 8 };

static int opened, failed;

static void count_open(rota_stream stream, void *arg)
{
    (void)stream, (void)arg;
    opened++;
}

static void count_failure(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)unsent, (void)arg;
    failed += status == -ETIMEDOUT;
}

static void block_the_loop(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    sleep_ms(2 * LIMIT_MS);
}

/* The stall comes at each step of the handshakes in turn. */
START_TEST(prompt_clients_do_not_time_out_because_the_loop_was_blocked)
{
    rota_tls_options limited = {.handshake_timeout = rota_ms(LIMIT_MS)};
    rota_listener_options serving = {
        .stream = {count_open, .on_close = count_failure, .filter = new_server_filter(limited)}};
    rota_stream_options dialling = serving.stream;
    dialling.filter = new_client_filter(limited);
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &serving, NULL, &listener));
    for (int i = 0; i < CLIENTS; i++)
        ck_ok(rota_connect(loop, address_of(listener).text, &dialling, NULL, NULL));
    rota_tls_free(serving.stream.filter);
    rota_tls_free(dialling.filter);
    for (int turn = 0; turn < _i; turn++)
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
    ck_ok(rota_immediate_start(loop, block_the_loop, NULL, NULL));
    RUN_UNTIL(opened == 2 * CLIENTS || failed);
    ck_assert_int_eq(failed, 0);
}

/* A client skips any number of HelloRequests, which are four zero bytes each. */
START_TEST(a_server_that_keeps_sending_cannot_put_off_the_handshake_deadline)
{
    static const unsigned char record[5 + 16384] = {22, 3, 3, 0x40, 0};
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    rota_filter *filter = new_client_filter((rota_tls_options){.handshake_timeout = rota_ms(30)});
    dial(address.text, filter);
    rota_tls_free(filter);
    int peer = peer_accept(listening);
    for (size_t offset = 0; !client.closed;) {
        for (ssize_t sent;
             (sent = send(peer, record + offset, sizeof record - offset, MSG_NOSIGNAL)) > 0;)
            offset = (offset + (size_t)sent) % sizeof record;
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
    }
    if (client.status != -ROTA_ETLS) /* from an OpenSSL that has a limit of its own */
        ck_assert_int_eq(client.status, -ETIMEDOUT);
    close(peer);
    close(listening);
}

static void record_error(rota_listener listener, int error, void *arg)
{
    (void)listener;
    *(int *)arg = error;
}

START_TEST(a_group_that_hands_connections_off_reports_those_that_it_refuses)
{
    int error = 0;
    rota_group group;
    ck_ok(rota_group_start(loop, &(rota_group_options){.loops = 1, .hand_off = true}, &error,
                           &group));
    rota_listener_options options = {
        .stream = {count_open,
                   .filter = new_server_filter((rota_tls_options){.max_handshakes = 1})},
        .on_error = record_error};
    rota_address bound;
    ck_ok(rota_group_listen(group, "127.0.0.1:0", &options, &bound));
    rota_tls_free(options.stream.filter);
    int first = peer_connect(rota_address_format(&bound).text);
    int second = peer_connect(rota_address_format(&bound).text);
    RUN_UNTIL(error);
    ck_assert_int_eq(error, -EBUSY);
    close(first);
    close(second);
}

void add_tests(void)
{
    add_loop_test(a_pipe_from_a_truncated_source_delivers_all_that_came_and_then_resets, 2);
    add_test(a_client_that_leaves_out_close_notify_still_gets_the_replies_that_were_queued);
    add_test(the_answer_of_a_server_that_has_left_comes_before_the_error);
    add_test(a_peer_that_ends_its_output_before_starttls_does_not_keep_a_plain_stream);
    add_test(a_filtered_stream_cannot_be_detached);
    add_loop_test(prompt_clients_do_not_time_out_because_the_loop_was_blocked,
                  MOST_TURNS_BEFORE_A_STALL);
    add_test(a_server_that_keeps_sending_cannot_put_off_the_handshake_deadline);
    add_test(a_group_that_hands_connections_off_reports_those_that_it_refuses);
}
