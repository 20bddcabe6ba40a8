/* TLS: a graceful shutdown loses no client that is still shaking hands. */
#include "tests/support/core.h"
#include "tests/support/tls_pair.h"

#include <stdlib.h>

static const rota_tls_options defaults;

static int told, listener_status = 1;

static void close_when_told(rota_stream stream, void *arg)
{
    ck_assert(((struct side *)arg)->opened);
    told++;
    ck_ok(rota_stream_close(stream));
}

static void record_status(rota_loop *unused, int status, void *arg)
{
    (void)unused, (void)arg;
    listener_status = status;
}

static rota_listener start_serving(void)
{
    rota_listener_options options = serving_options(new_server_filter(defaults));
    options.stream.on_server_shutdown = close_when_told;
    options.on_close = record_status;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &server, &listener));
    rota_tls_free(options.stream.filter);
    return listener;
}

/* The shutdown comes at each step in turn, from when the client is still in the backlog. */
START_TEST(a_client_in_its_handshake_finishes_it_and_is_then_told)
{
    rota_listener listener = start_serving();
    rota_filter *filter = new_client_filter(defaults);
    dial(address_of(listener).text, filter);
    rota_tls_free(filter);
    await_loopback();
    char *request = new_pattern(0, 100);
    ck_ok(rota_stream_write(client.stream, request, 100));
    free(request);
    for (int turn = 0; turn < _i && !server.opened; turn++)
        step_now();
    bool was_open = server.opened;
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    RUN_UNTIL(client.ended || client.closed);
    ck_assert(client.opened && client.ended);
    ck_assert_int_eq(told, 1);
    ck_assert(was_open || server.received == 100);
    ck_ok(rota_stream_close(client.stream));
    ck_ok(rota_loop_run(loop));
    ck_ok(server.status);
    ck_ok(listener_status);
}

START_TEST(one_that_never_finishes_meets_the_shutdowns_deadline)
{
    rota_listener listener = start_serving();
    int peer = peer_connect(address_of(listener).text);
    ck_ok(rota_listener_shutdown(listener, rota_ms(20)));
    ck_ok(rota_loop_run(loop));
    ck_assert(server.refused && !told);
    ck_assert_int_eq(server.status, -ETIMEDOUT);
    ck_assert_int_eq(listener_status, -ETIMEDOUT);
    close(peer);
}

void add_tests(void)
{
    add_loop_test(a_client_in_its_handshake_finishes_it_and_is_then_told, 8);
    add_test(one_that_never_finishes_meets_the_shutdowns_deadline);
}
