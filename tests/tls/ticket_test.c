/* TLS: a ticket may span records, and the program may write or close between two of them. */
#include "tests/support/tls_pair.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <unistd.h>

enum { SMALLEST_RECORD = 512, LARGE_WRITE = 1 << 20 };

/* A server whose output waits in `output` until the test passes it on. */
static struct {
    SSL *ssl;
    BIO *output;
    int fd;
} peer;

static int pad_ticket(SSL *ssl, void *arg)
{
    (void)arg;
    static const char padding[2 * SMALLEST_RECORD];
    return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), padding, sizeof padding);
}

static void open_peer(int fd)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    ck_assert(SSL_CTX_use_certificate(context, loopback_certificate()->x509));
    ck_assert(SSL_CTX_use_PrivateKey(context, loopback_certificate()->key));
    ck_assert(SSL_CTX_set_max_send_fragment(context, SMALLEST_RECORD));
    ck_assert(SSL_CTX_set_session_ticket_cb(context, pad_ticket, NULL, NULL));
    peer.ssl = SSL_new(context);
    SSL_CTX_free(context);
    peer.fd = fd;
    peer.output = BIO_new(BIO_s_mem());
    SSL_set_bio(peer.ssl, BIO_new_socket(fd, BIO_CLOSE), peer.output);
}

static void pass_on(int limit)
{
    char bytes[16384];
    int size = BIO_read(peer.output, bytes, limit ? limit : (int)sizeof bytes);
    if (size > 0)
        peer_send(peer.fd, bytes, (size_t)size);
}

static void stop_within_a_ticket(rota_duration handshake_timeout)
{
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    rota_filter *filter =
        new_client_filter((rota_tls_options){.handshake_timeout = handshake_timeout});
    dial(address.text, filter);
    rota_tls_free(filter);
    open_peer(peer_accept(listening));
    close(listening);
    while (SSL_accept(peer.ssl) != 1) {
        pass_on(0);
        run_for_ms(1);
    }
    pass_on(SMALLEST_RECORD + SMALLEST_RECORD / 2);
    RUN_UNTIL(client.opened && SSL_in_init(rota_tls_ssl(client.stream)));
}

/* Returns how much of the pattern came before close_notify. */
static size_t read_to_end(void)
{
    char bytes[16384];
    for (size_t total = 0, size;;) {
        if (SSL_read_ex(peer.ssl, bytes, sizeof bytes, &size)) {
            check_pattern(bytes, total, size);
            total += size;
        } else if (SSL_get_error(peer.ssl, 0) == SSL_ERROR_ZERO_RETURN) {
            return total;
        } else {
            ck_assert_int_eq(SSL_get_error(peer.ssl, 0), SSL_ERROR_WANT_READ);
            run_for_ms(1);
        }
    }
}

START_TEST(output_waits_for_the_rest_of_a_ticket)
{
    static const size_t sizes[] = {0, 10, LARGE_WRITE};
    stop_within_a_ticket(rota_forever());
    ck_ok(rota_stream_pause(client.stream));
    char *bytes = new_pattern(0, LARGE_WRITE);
    ck_assert_int_ge(rota_stream_write(client.stream, bytes, sizes[_i]), 0);
    ck_ok(rota_stream_shutdown(client.stream));
    run_for_ms(5);
    ck_assert_msg(!client.closed, "%s", rota_strerror(client.status));

    ck_assert_int_eq(SSL_write(peer.ssl, bytes, 100), 100);
    free(bytes);
    pass_on(0);
    ck_assert_uint_eq(read_to_end(), sizes[_i]);
    ck_ok(rota_stream_resume(client.stream));
    RUN_UNTIL(client.received == 100);
    SSL_free(peer.ssl);
}

START_TEST(a_close_waits_for_the_rest_of_a_ticket)
{
    stop_within_a_ticket(rota_forever());
    char bytes[10];
    fill_pattern(bytes, 0, sizeof bytes);
    ck_ok(rota_stream_write(client.stream, bytes, sizeof bytes));
    ck_ok(rota_stream_close(client.stream));
    run_for_ms(5);
    pass_on(0);
    ck_assert_uint_eq(read_to_end(), sizeof bytes);
    SSL_free(peer.ssl);
    RUN_UNTIL(client.closed);
    ck_ok(client.status);
}

START_TEST(the_wait_for_a_ticket_is_bounded)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    stop_within_a_ticket(rota_seconds(1));
    ck_ok(rota_stream_write(client.stream, "x", 1));
    run_for_ms(5);
    ck_ok(rota_advance_clock(loop, rota_seconds(2)));
    RUN_UNTIL(client.closed);
    ck_assert_int_eq(client.status, -ETIMEDOUT);
    ck_assert_uint_eq(client.unsent, 1);
    SSL_free(peer.ssl);
}

void add_tests(void)
{
    add_loop_test(output_waits_for_the_rest_of_a_ticket, 3);
    add_test(a_close_waits_for_the_rest_of_a_ticket);
    add_test(the_wait_for_a_ticket_is_bounded);
}
