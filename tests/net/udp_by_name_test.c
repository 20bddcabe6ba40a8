/* rota_udp_connect() with a host name, against a mock name server. */
#include "tests/support/datagrams.h"
#include "tests/support/names.h"

#include <stdio.h>

static struct station server, client;

static void echo(struct station *station, const rota_datagram *datagram)
{
    ck_ok(rota_udp_reply(station->udp, datagram, datagram->data, datagram->size));
}

static void bind_server(const char *address)
{
    station_bind(&server, address, (rota_udp_options){0});
    server.then = echo;
}

static int try_connect(rota_udp_options options)
{
    char name[32];
    snprintf(name, sizeof name, "peer.test:%d", rota_address_port(&server.address));
    options = station_options(options);
    return rota_udp_connect(loop, name, &options, &client, &client.udp);
}

static void connect_and_send(int count, rota_udp_options options)
{
    ck_ok(try_connect(options));
    for (int i = 0; i < count; i++)
        ck_ok(station_send(&client, 100, NULL));
}

START_TEST(datagrams_wait_for_the_answer_and_keep_their_order)
{
    bind_server(listening_address(_i ? OVER_IPV6 : OVER_IPV4).text);
    const struct host *ipv4 = HOSTS({"peer.test", .ipv4 = {"127.0.0.1", 10}});
    const struct host *ipv6 = HOSTS({"peer.test", .ipv6 = {"::1", 10}});
    serve(_i ? ipv6 : ipv4);
    connect_and_send(5, (rota_udp_options){0});
    ck_ok(rota_udp_flush(client.udp));
    ck_assert_int_eq(station_send(&client, 1, &server.address), -EISCONN);
    ck_assert_int_eq(rota_udp_set_peer(client.udp, &server.address), -EBUSY);
    RUN_UNTIL(client.received == 5);
    ck_assert_str_eq(client.peer.text, rota_address_format(&server.address).text);
    ck_assert_str_eq(client.local.text, server.peer.text);
    ck_assert_int_eq(client.errors, 0);
}

START_TEST(a_close_still_sends_what_was_queued)
{
    bind_server("127.0.0.1:0");
    serve(HOSTS({"peer.test", .ipv4 = {"127.0.0.1"}}));
    connect_and_send(3, (rota_udp_options){0});
    ck_ok(rota_udp_close(client.udp));
    RUN_UNTIL(client.closes && server.received == 3);
    ck_ok(client.status);
    ck_assert_uint_eq(client.unsent, 0);
}

START_TEST(an_unknown_name_closes_the_socket_and_counts_the_loss)
{
    bind_server("127.0.0.1:0");
    serve(HOSTS({"other.test", .ipv4 = {"127.0.0.1"}}));
    connect_and_send(2, (rota_udp_options){0});
    RUN_UNTIL(client.closes);
    ck_assert_int_eq(client.status, -ROTA_ENOHOST);
    ck_assert_uint_eq(client.unsent, 2);
}

enum { CLOSE_EMPTY, CLOSE_QUEUED, FREE_LOOP, ENDINGS };

START_TEST(an_unanswered_socket_can_be_ended)
{
    static const int statuses[ENDINGS] = {0, -ETIMEDOUT, -ECANCELED};
    bind_server("127.0.0.1:0");
    serve(HOSTS({"peer.test", {.delay_ms = NEVER_ANSWERS}, {.delay_ms = NEVER_ANSWERS}}));
    connect_and_send(_i != CLOSE_EMPTY, (rota_udp_options){.linger_timeout = rota_ms(10)});
    RUN_UNTIL(name_server.questions);
    if (_i == FREE_LOOP)
        free_loop();
    else
        ck_ok(rota_udp_close(client.udp));
    RUN_UNTIL(client.closes);
    ck_assert_int_eq(client.closes, 1);
    ck_assert_int_eq(client.status, statuses[_i]);
    ck_assert_uint_eq(client.unsent, _i != CLOSE_EMPTY);
}

START_TEST(a_failed_allocation_leaves_nothing_behind)
{
    bind_server("127.0.0.1:0");
    serve(HOSTS({"peer.test", .ipv4 = {"127.0.0.1"}}));
    int error = -ENOMEM;
    for (size_t n = 1; error; n++) {
        ck_assert_int_eq(error, -ENOMEM);
        fail_allocation(n);
        error = try_connect((rota_udp_options){0});
    }
    fail_allocation(0);
    ck_ok(station_send(&client, 100, NULL));
    RUN_UNTIL(client.received);
    ck_assert_int_eq(client.closes, 0);
}

START_TEST(a_name_needs_a_port_and_cannot_be_bound)
{
    serve(HOSTS({"peer.test", .ipv4 = {"127.0.0.1"}}));
    ck_assert_int_eq(rota_udp_connect(loop, "peer.test:0", NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_udp_connect(loop, "peer.test", NULL, NULL, NULL), -ROTA_EADDRESS);
    ck_assert_int_eq(rota_udp_bind(loop, "peer.test:53", NULL, NULL, NULL), -ROTA_EADDRESS);
}

void add_tests(void)
{
    add_loop_test(datagrams_wait_for_the_answer_and_keep_their_order, 2);
    add_test(a_close_still_sends_what_was_queued);
    add_test(an_unknown_name_closes_the_socket_and_counts_the_loss);
    add_loop_test(an_unanswered_socket_can_be_ended, ENDINGS);
    add_test(a_failed_allocation_leaves_nothing_behind);
    add_test(a_name_needs_a_port_and_cannot_be_bound);
}
