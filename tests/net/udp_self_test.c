/* A UDP socket whose peer is a closed port of this machine, among those that the kernel gives out.
 */
#include "tests/support/core.h"
#include "tests/support/datagrams.h"
#include "tests/support/kernel.h"
#include "tests/support/names.h"

#include <fcntl.h>
#include <stdio.h>

enum { PORT = 40000, ROUNDS = 32 };

static struct station client;

/* The suite's network is its own, so this lasts only for its other tests. */
static void offer_ports(int count)
{
    int fd = network_is_isolated() ? open("/proc/sys/net/ipv4/ip_local_port_range", O_WRONLY) : -1;
    if (fd < 0)
        skip_test("the ports can be narrowed only in a network of the test's own");
    ck_assert_int_gt(dprintf(fd, "%d %d", PORT, PORT + count - 1), 0);
    close(fd);
}

static void expect_refusals(const char *address)
{
    for (int round = 0; round < ROUNDS; round++) {
        memset(&client, 0, sizeof client);
        station_connect(&client, address, (rota_udp_options){0});
        ck_ok(station_send(&client, 10, NULL));
        RUN_UNTIL(client.errors || client.received);
        ck_assert_int_eq(client.received, 0);
        ck_assert_int_eq(client.error, -ECONNREFUSED);
        ck_ok(rota_udp_close(client.udp));
        RUN_UNTIL(client.closes);
    }
}

START_TEST(a_closed_port_always_refuses)
{
    static const char *const addresses[] = {"127.0.0.1:40000", "0.0.0.0:40000", "[::1]:40000",
                                            ":40000", "[::ffff:127.0.0.1]:40000"};
    offer_ports(2);
    if (_i >= 2)
        listening_address(OVER_IPV6);
    expect_refusals(addresses[_i]);
}

START_TEST(a_closed_port_refuses_by_name_too)
{
    static const struct host zone[] = {{"peer.test", {"127.0.0.1"}}, {0}};
    static struct station placeholder; /* keeps the port from the name server */
    offer_ports(6);
    station_bind(&placeholder, "127.0.0.1:40000", (rota_udp_options){0});
    serve(zone);
    ck_ok(rota_udp_close(placeholder.udp));
    RUN_UNTIL(placeholder.closes);
    expect_refusals("peer.test:40000");
}

START_TEST(with_no_other_port_it_is_refused_at_once)
{
    offer_ports(1);
    ck_assert_int_eq(rota_udp_connect(loop, "127.0.0.1:40000", NULL, NULL, NULL), -ECONNREFUSED);
}

START_TEST(a_socket_may_choose_to_be_its_own_peer)
{
    station_bind(&client, "127.0.0.1:0", (rota_udp_options){0});
    ck_ok(rota_udp_set_peer(client.udp, &client.address));
    ck_ok(station_send(&client, 10, NULL));
    RUN_UNTIL(client.received);
}

void add_tests(void)
{
    add_loop_test(a_closed_port_always_refuses, 5);
    add_test(a_closed_port_refuses_by_name_too);
    add_test(with_no_other_port_it_is_refused_at_once);
    add_test(a_socket_may_choose_to_be_its_own_peer);
}
