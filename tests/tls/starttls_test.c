/* TLS that is added to an open stream: plain bytes never pass for encrypted ones. */
#include "tests/support/recorder.h"
#include "tests/support/tls_pair.h"

#include <stdio.h>

static struct {
    int starts;
    bool finished;
    int64_t result; /* of the read that follows the upgrade */
    char text[16];
} upgraded;

static void add_server_filter(rota_stream stream)
{
    rota_stream_options options;
    ck_ok(rota_stream_get_options(stream, &options));
    options.filter = new_server_filter((rota_tls_options){0});
    ck_ok(rota_stream_set_options(stream, &options));
    rota_tls_free(options.filter);
}

static void upgrade_and_read(rota_stream stream, void *delimiter)
{
    upgraded.starts++;
    ck_assert_int_eq(rota_await(rota_stream_read_until(stream, "\n", 100), NULL), 9);
    add_server_filter(stream);
    rota_value message;
    upgraded.result = rota_await(rota_stream_read_until(stream, delimiter, 100000), &message);
    if (upgraded.result > 0)
        snprintf(upgraded.text, sizeof upgraded.text, "%s", (char *)message.data);
    rota_value_free(&message);
    upgraded.finished = true;
}

/* Returns the socket at the server's other end. */
static int start_server(const char *delimiter)
{
    int fds[2];
    connected_pair(OVER_IPV4, fds);
    rota_stream_options options = {.on_open_async = upgrade_and_read};
    ck_ok(rota_stream_adopt(loop, fds[0], &options, (void *)delimiter, NULL));
    return fds[1];
}

/* Returns the socket at the client's other end. */
static int start_client(const char *message)
{
    int fds[2];
    connected_pair(OVER_UNIX, fds);
    rota_stream_options options =
        side_options(new_client_filter((rota_tls_options){.server_name = "a.test"}));
    ck_ok(rota_stream_adopt(loop, fds[0], &options, &client, &client.stream));
    rota_tls_free(options.filter);
    ck_ok(rota_stream_write(client.stream, message, strlen(message)));
    return fds[1];
}

static void relay(int from, int to)
{
    char bytes[4096];
    ssize_t size = read(from, bytes, sizeof bytes);
    if (size > 0)
        peer_send(to, bytes, (size_t)size);
}

/* The request arrives in two pieces, split after _i bytes. */
START_TEST(text_that_follows_the_request_is_handshake_input)
{
    static const char sent[] = "STARTTLS\ninjected plain text\n";
    int to_server = start_server("\n");
    peer_send(to_server, sent, _i);
    run_for_ms(2);
    peer_send_text(to_server, sent + _i);
    RUN_UNTIL(upgraded.finished);
    ck_assert_int_eq(upgraded.result, -ROTA_ETLS);
    close(to_server);
}

START_TEST(a_search_of_handshake_bytes_does_not_carry_over_to_decrypted_ones)
{
    static const size_t hello_pieces[] = {0, 1, 100};
    int to_server = start_server("END");
    int to_client = start_client("END");
    char second_piece[200] = "TLS\n";
    peer_receive(to_client, second_piece + 4, hello_pieces[_i]);
    peer_send_text(to_server, "START");
    run_for_ms(2);
    peer_send(to_server, second_piece, 4 + hello_pieces[_i]);
    run_for_ms(2);
    while (!upgraded.finished) {
        relay(to_client, to_server);
        relay(to_server, to_client);
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(1)), 0);
    }
    ck_assert_int_eq(upgraded.result, 3);
    ck_assert_str_eq(upgraded.text, "END");
    ck_assert_int_eq(upgraded.starts, 1);
    close(to_server);
    close(to_client);
}

START_TEST(options_are_read_back_as_they_were_given)
{
    rota_stream_options given = recording(), read_back;
    given.output_limit = 4 * MIB;
    adopt_stream(OVER_UNIX, given);
    ck_ok(rota_stream_get_options(near.stream, &read_back));
    ck_assert(read_back.on_data == given.on_data && read_back.on_close == given.on_close);
    ck_assert_uint_eq(read_back.output_limit, 4 * MIB);
    /* So a default that depends on another option goes on following it. */
    ck_assert_uint_eq(read_back.high_water, 0);
    read_back.output_limit = 100;
    ck_ok(rota_stream_set_options(near.stream, &read_back));
    ck_assert_int_eq(write_pattern(&near, 51), 1);

    ck_assert_int_eq(rota_stream_get_options(near.stream, NULL), -EINVAL);
    ck_assert_int_eq(rota_stream_get_options((rota_stream){0}, &read_back), -ESTALE);
    close(far);
}
END_TEST

void add_tests(void)
{
    add_loop_test(text_that_follows_the_request_is_handshake_input, 10);
    add_loop_test(a_search_of_handshake_bytes_does_not_carry_over_to_decrypted_ones, 3);
    add_test(options_are_read_back_as_they_were_given);
}
