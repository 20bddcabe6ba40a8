/* Many handshakes at once. The server's clock is manual, and each ClientHello moves it on by a
 * millisecond. The clients have a loop of their own, so that they take none of its time. */
#include "tests/support/tls_pair.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <unistd.h>

enum { STORM = 60 };

static rota_loop *outside;
static rota_filter *calling;
static rota_address_text address;
static int hellos, opened, refused, requests;

static int work_on_hello(SSL *ssl, int *alert, void *arg)
{
    (void)ssl, (void)alert, (void)arg;
    hellos++;
    ck_ok(rota_advance_clock(loop, rota_ms(1)));
    return SSL_CLIENT_HELLO_SUCCESS;
}

static void count_open(rota_stream stream, void *arg)
{
    (void)stream, (void)arg;
    opened++;
}

static size_t count_request(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)size, (void)arg;
    requests++;
    ck_ok(rota_advance_clock(loop, rota_us(50)));
    return 1;
}

static void count_refusal(rota_loop *unused, const rota_address *peer, int error,
                          const char *reason, void *arg)
{
    (void)unused, (void)peer, (void)reason, (void)arg;
    ck_assert_int_eq(error, -ETIMEDOUT);
    refused++;
}

static void start_server(int timeout_ms)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    ck_ok(rota_loop_new(&(rota_loop_options){.clock = ROTA_CLOCK_MANUAL}, &outside));
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_cert_and_key(context, loopback_certificate()->x509, loopback_certificate()->key,
                             NULL, 1);
    SSL_CTX_set_client_hello_cb(context, work_on_hello, NULL);
    rota_filter *filter = new_server_filter(
        (rota_tls_options){.context = context, .handshake_timeout = rota_ms(timeout_ms)});
    SSL_CTX_free(context);
    rota_listener_options options = {.stream = {count_open, count_request, .filter = filter},
                                     .on_handshake_error = count_refusal};
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, NULL, &listener));
    rota_tls_free(filter);
    address = address_of(listener);
    calling = new_client_filter((rota_tls_options){0});
}

static void stop_server(void)
{
    rota_loop_free(outside);
    rota_tls_free(calling);
}

static void run_clients(void)
{
    for (int i = 0; i < 4; i++)
        ck_assert_int_ge(rota_loop_step(outside, rota_ms(0)), 0);
    await_loopback();
}

static void step(void)
{
    run_clients();
    ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
    await_loopback();
}

static rota_stream call(void)
{
    rota_stream stream;
    rota_stream_options options = {.filter = calling};
    ck_ok(rota_connect(outside, address.text, &options, NULL, &stream));
    return stream;
}

static void start_storm(void)
{
    for (int i = 0; i < STORM; i++)
        call();
    run_clients();
}

START_TEST(a_storm_is_paced_and_the_wait_is_not_charged_to_its_deadlines)
{
    start_server(20);
    start_storm();
    while (opened < STORM) {
        int before = hellos;
        step();
        ck_assert_int_le(hellos - before, 1);
        ck_assert_int_eq(refused, 0);
        /* Those that are under way finish first. */
        ck_assert_int_le(hellos - opened, 4);
    }
    stop_server();
}
END_TEST

START_TEST(an_established_client_is_served_throughout_even_if_it_is_busy)
{
    start_server(20);
    rota_stream established = call();
    while (!opened)
        step();
    start_storm();
    const int asked = _i ? 20 : 1;
    for (int round = 1; round <= 5; round++) {
        int before = hellos;
        ck_ok(rota_stream_printf(established, "%*s", asked, ""));
        while (requests < round * asked)
            step();
        ck_assert_int_le(hellos - before, _i ? 7 : 1);
    }
    ck_assert_int_lt(hellos, STORM);
    stop_server();
}
END_TEST

START_TEST(a_peer_that_stays_in_the_rotation_by_dribbling_still_times_out)
{
    start_server(200);
    for (int i = 0; i < 10; i++)
        call();
    int fd = peer_connect(address.text);
    static const char start_of_record[] = {22, 3, 1, 0x3f, 0};
    peer_send(fd, start_of_record, sizeof start_of_record);
    for (int turn = 0; !refused; turn++) {
        ck_assert_int_lt(turn, 450);
        call();
        peer_send_some(fd, "\1", 1);
        step();
    }
    close(fd);
    stop_server();
}
END_TEST

void add_tests(void)
{
    add_test(a_storm_is_paced_and_the_wait_is_not_charged_to_its_deadlines);
    add_loop_test(an_established_client_is_served_throughout_even_if_it_is_busy, 2);
    add_test(a_peer_that_stays_in_the_rotation_by_dribbling_still_times_out);
}
