/* The configure_socket option of a UDP socket. */
#include "tests/support/core.h"
#include "tests/support/datagrams.h"
#include "tests/support/names.h"

#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdio.h>

static struct station server, client;
static int calls;

static int port_of(int fd)
{
    rota_address address = {.length = sizeof address.storage};
    ck_ok(getsockname(fd, (struct sockaddr *)&address.storage, &address.length));
    return rota_address_port(&address);
}

static int forbid_broadcast(int fd, void *arg)
{
    calls++;
    ck_assert_ptr_eq(arg, &client);
    ck_assert_int_eq(port_of(fd), 0);
    return setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &(int){0}, sizeof(int));
}

START_TEST(it_runs_once_before_the_socket_has_a_port_and_has_the_last_word)
{
    static const struct host zone[] = {{"peer.test", {"127.0.0.1"}}, {0}};
    const rota_udp_options options = {.broadcast = true, .configure_socket = forbid_broadcast};
    station_bind(&server, "127.0.0.1:0", (rota_udp_options){0});
    char peer[32];
    snprintf(peer, sizeof peer, "%s:%d", _i == 2 ? "peer.test" : "127.0.0.1",
             rota_address_port(&server.address));
    if (_i == 2)
        serve(zone);
    if (_i == 0)
        station_bind(&client, "127.0.0.1:0", options);
    else
        station_connect(&client, peer, options);
    ck_assert_int_eq(calls, 1);
    ck_ok(station_send(&client, 10, _i ? NULL : &server.address));
    RUN_UNTIL(server.received);
    ck_assert_int_eq(calls, 1);
    int allowed = 1;
    ck_ok(getsockopt(rota_udp_fd(client.udp), SOL_SOCKET, SO_BROADCAST, &allowed,
                     &(socklen_t){sizeof allowed}));
    ck_assert_int_eq(allowed, 0);
}

static int refuse(int fd, void *by_errno)
{
    return by_errno ? listen(fd, 1) : -EACCES;
}

START_TEST(its_error_fails_the_call)
{
    const rota_udp_options options =
        station_options((rota_udp_options){.configure_socket = refuse});
    ck_assert_int_eq(rota_udp_bind(loop, "127.0.0.1:0", &options, NULL, NULL), -EACCES);
    ck_assert_int_eq(rota_udp_connect(loop, "127.0.0.1:9", &options, &client, NULL), -EOPNOTSUPP);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(client.closes, 0);
}

static int chosen_port;

static int choose_source(int fd, void *arg)
{
    (void)arg;
    rota_address source;
    ck_ok(rota_address_parse("127.0.0.1:0", &source));
    int result = bind(fd, (struct sockaddr *)&source.storage, source.length);
    chosen_port = port_of(fd);
    return result;
}

START_TEST(it_may_bind_a_socket_that_connects)
{
    station_bind(&server, "127.0.0.1:0", (rota_udp_options){0});
    station_connect(&client, rota_address_format(&server.address).text,
                    (rota_udp_options){.configure_socket = choose_source});
    ck_ok(station_send(&client, 10, NULL));
    RUN_UNTIL(server.received);
    ck_assert_int_eq(port_of(rota_udp_fd(client.udp)), chosen_port);
}

START_TEST(an_adopted_socket_is_not_given_to_it)
{
    const rota_udp_options options = {.configure_socket = refuse};
    ck_ok(rota_udp_adopt(loop, socket(AF_INET, SOCK_DGRAM, 0), &options, NULL, NULL));
}

#ifdef UDP_SEGMENT
static int segment_everything(int fd, void *arg)
{
    (void)arg;
    if (setsockopt(fd, IPPROTO_UDP, UDP_SEGMENT, &(int){100}, sizeof(int)) < 0)
        skip_test("the kernel cannot segment datagrams");
    return 0;
}

START_TEST(a_segment_size_that_it_sets_cuts_up_no_datagram)
{
    station_bind(&server, "127.0.0.1:0", (rota_udp_options){0});
    station_bind(&client, "127.0.0.1:0",
                 (rota_udp_options){.configure_socket = segment_everything});
    ck_ok(station_send(&client, 250, &server.address));
    RUN_UNTIL(server.received);
    ck_assert_uint_eq(server.sizes[0], 250);
}
#endif

void add_tests(void)
{
    add_loop_test(it_runs_once_before_the_socket_has_a_port_and_has_the_last_word, 3);
    add_test(its_error_fails_the_call);
    add_test(it_may_bind_a_socket_that_connects);
    add_test(an_adopted_socket_is_not_given_to_it);
#ifdef UDP_SEGMENT
    add_test(a_segment_size_that_it_sets_cuts_up_no_datagram);
#endif
}
