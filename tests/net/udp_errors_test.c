/* Errors that the network sends back to a UDP socket, whether or not it is being read. */
#include "tests/support/core.h"
#include "tests/support/datagrams.h"

#include <netinet/in.h>

#ifdef __linux__
#include <linux/net_tstamp.h>
#endif

static struct station server, client;

enum reading { READING, PAUSED, SEND_ONLY, WAYS_OF_READING };

/* Leaves a port that nobody has in server.address. */
static void open_client(int family, enum reading reading, bool connected)
{
    station_bind(&server, listening_address(family).text, (rota_udp_options){0});
    rota_udp_options options = station_options((rota_udp_options){0});
    if (reading == SEND_ONLY)
        options.on_datagram = NULL;
    rota_address_text peer = rota_address_format(&server.address);
    ck_ok(connected ? rota_udp_connect(loop, peer.text, &options, &client, &client.udp)
                    : rota_udp_bind(loop, listening_address(family).text, &options, &client,
                                    &client.udp));
    if (reading == PAUSED)
        ck_ok(rota_udp_pause(client.udp));
    ck_ok(rota_udp_close(server.udp));
    RUN_UNTIL(server.closes);
}

static void require_polls_for_errors(void)
{
    if (strcmp(rota_loop_backend(loop), "kqueue") == 0)
        skip_test("kqueue has no filter for errors alone");
}

static void expect_no_spin(void)
{
    ck_assert_int_le(turns_until_timer(rota_ms(20)), 8);
}

static void send_batch(bool one_size)
{
    for (size_t i = 0; i < 200; i++)
        ck_ok(station_send(&client, one_size ? 100 : 1 + i, NULL));
}

START_TEST(a_batch_to_a_closed_port_is_reported)
{
    open_client(OVER_IPV4, (enum reading)(_i / 2), true);
    send_batch(_i % 2);
#ifndef __linux__
    /* The refusals may come after the batch, and a socket that is not read learns of them only by
     * sending. FreeBSD gives 200 a second, so a pause leaves some for the next test. */
    step_now();
    sleep_ms(1100);
    ck_ok(station_send(&client, 1, NULL));
#endif
    RUN_UNTIL(client.errors);
    ck_assert_int_eq(client.error, -ECONNREFUSED);
    expect_no_spin();
    ck_assert_int_eq(client.closes, 0);
}

#ifdef __linux__

START_TEST(a_close_reports_the_refusal_of_its_last_batch)
{
    open_client(OVER_IPV4, SEND_ONLY, true);
    send_batch(_i);
    ck_ok(rota_udp_close(client.udp));
    RUN_UNTIL(client.closes);
    ck_assert_int_eq(client.status, -ECONNREFUSED);
}

START_TEST(an_error_queue_gives_one_error_and_no_spin)
{
    require_polls_for_errors();
    bool ipv6 = _i & 1;
    open_client(ipv6 ? OVER_IPV6 : OVER_IPV4, (enum reading)(_i / 4), _i & 2);
    station_set_option(&client, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ipv6 ? IPV6_RECVERR : IP_RECVERR,
                       1);
    for (int round = 1; round <= 2; round++) {
        ck_ok(station_send(&client, 10, &server.address));
        RUN_UNTIL(client.errors >= round);
        expect_no_spin();
        ck_assert_int_eq(client.errors, round);
        ck_assert_int_eq(client.error, -ECONNREFUSED);
    }
}

START_TEST(a_queued_error_does_not_cost_another_peers_datagram)
{
    static struct station other;
    station_bind(&other, "127.0.0.1:0", (rota_udp_options){0});
    open_client(OVER_IPV4, READING, false);
    station_set_option(&client, IPPROTO_IP, IP_RECVERR, 1);
    ck_ok(rota_udp_send(client.udp, "lost", 4, &server.address));
    ck_ok(rota_udp_flush(client.udp));
    ck_ok(station_send(&client, 10, &other.address));
    RUN_UNTIL(other.received && client.errors);
    expect_no_spin();
    ck_assert_int_eq(client.errors, 1);
}

START_TEST(timestamps_in_the_error_queue_are_no_error_and_no_spin)
{
    require_polls_for_errors();
    station_bind(&client, "127.0.0.1:0", (rota_udp_options){0});
    station_set_option(&client, SOL_SOCKET, SO_TIMESTAMPING,
                       SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE);
    ck_ok(station_send(&client, 10, &client.address));
    RUN_UNTIL(client.received);
    expect_no_spin();
    ck_assert_int_eq(client.errors, 0);
}

#endif

START_TEST(a_socket_that_is_not_read_hears_of_one_refusal)
{
    require_polls_for_errors();
    open_client(OVER_IPV4, _i ? PAUSED : SEND_ONLY, true);
    ck_ok(station_send(&client, 10, NULL));
    RUN_UNTIL(client.errors);
    expect_no_spin();
    ck_assert_int_eq(client.errors, 1);
    ck_assert_int_eq(client.error, -ECONNREFUSED);
}

START_TEST(unread_input_does_not_wake_a_socket_that_waits_for_errors)
{
    station_bind(&client, "127.0.0.1:0", (rota_udp_options){0});
    ck_ok(rota_udp_pause(client.udp));
    ck_ok(station_send(&client, 10, &client.address));
    expect_no_spin();
    ck_assert_int_eq(client.received, 0);
    ck_ok(rota_udp_resume(client.udp));
    RUN_UNTIL(client.received);
}

START_TEST(a_socket_that_is_shut_down_does_not_spin)
{
    open_client(OVER_IPV4, (enum reading)(_i / 2), true);
    ck_ok(shutdown(rota_udp_fd(client.udp), _i % 2 ? SHUT_RDWR : SHUT_RD));
    run_for_ms(5);
    expect_no_spin();
    ck_assert_int_eq(client.errors, _i / 2 == READING);
}

void add_tests(void)
{
    add_loop_test(a_batch_to_a_closed_port_is_reported, 2 * WAYS_OF_READING);
#ifdef __linux__
    add_loop_test(a_close_reports_the_refusal_of_its_last_batch, 2);
    add_loop_test(an_error_queue_gives_one_error_and_no_spin, 4 * WAYS_OF_READING);
    add_test(a_queued_error_does_not_cost_another_peers_datagram);
    add_test(timestamps_in_the_error_queue_are_no_error_and_no_spin);
#endif
    add_loop_test(a_socket_that_is_not_read_hears_of_one_refusal, 2);
    add_test(unread_input_does_not_wake_a_socket_that_waits_for_errors);
    add_loop_test(a_socket_that_is_shut_down_does_not_spin, 2 * WAYS_OF_READING);
}
