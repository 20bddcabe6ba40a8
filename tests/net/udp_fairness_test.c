/* A UDP socket shares the loop. The clock is manual, and each datagram's work moves it on. */
#include "tests/support/datagrams.h"

#include <netinet/in.h>
#include <netinet/udp.h>

enum { BURST = 64 };

static struct station server, client;
static int work_us;
static uint64_t most_held;

static void work_and_reply(struct station *station, const rota_datagram *datagram)
{
    rota_stats stats;
    ck_ok(rota_loop_stats(loop, &stats));
    /* Each request and each reply is one byte, and all the requests have been sent. */
    uint64_t held = (uint64_t)station->received - 1 - (stats.bytes_sent - BURST);
    most_held = held > most_held ? held : most_held;
    ck_ok(rota_advance_clock(loop, rota_us(work_us)));
    ck_ok(station_send(station, 1, datagram->peer));
}

static void send_burst(void)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    station_bind(&server, "127.0.0.1:0", (rota_udp_options){0});
    station_bind(&client, "127.0.0.1:0", (rota_udp_options){0});
    server.then = work_and_reply;
    for (int i = 0; i < BURST; i++)
        ck_ok(station_send(&client, 1, &server.address));
}

START_TEST(dear_datagrams_are_delivered_in_slices_and_answered_at_once)
{
    work_us = 300;
    send_burst();
#ifdef UDP_GRO
    /* Unmerged, the burst takes several reads. */
    station_set_option(&server, IPPROTO_UDP, UDP_GRO, _i);
#endif
    while (client.received < BURST) {
        int before = server.received;
        await_loopback();
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
        ck_assert_int_le(server.received - before, 2);
    }
    ck_assert_uint_eq(most_held, 0);
}
END_TEST

START_TEST(cheap_ones_are_answered_together)
{
    send_burst();
    RUN_UNTIL(client.received == BURST);
    ck_assert_uint_ge(most_held, 15);
}
END_TEST

static int worked;

static void work(struct station *station, const rota_datagram *datagram)
{
    (void)station, (void)datagram;
    worked++;
    ck_ok(rota_advance_clock(loop, rota_us(work_us)));
}

START_TEST(busy_sockets_divide_one_slice_and_each_gets_a_part)
{
    enum { SOCKETS = 6, SLICE_US = 600 };
    static struct station servers[SOCKETS];
    work_us = 50;
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    station_bind(&client, "127.0.0.1:0", (rota_udp_options){0});
    for (struct station *each = servers; each < servers + SOCKETS; each++) {
        station_bind(each, "127.0.0.1:0", (rota_udp_options){0});
        each->then = work;
        for (int i = 0; i < BURST; i++)
            ck_ok(rota_udp_send(client.udp, "", 0, &each->address));
        /* FreeBSD's loopback holds only 256 packets. */
        ck_ok(rota_udp_flush(client.udp));
        await_loopback();
    }
    RUN_UNTIL(worked > BURST);
    while (worked < SOCKETS * BURST / 2) {
        int before = worked, last_before = servers[SOCKETS - 1].received;
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
        ck_assert_int_le(worked - before, SLICE_US / work_us + SOCKETS);
        ck_assert_int_gt(servers[SOCKETS - 1].received, last_before);
    }
    RUN_UNTIL(worked == SOCKETS * BURST);
}
END_TEST

void add_tests(void)
{
    add_loop_test(dear_datagrams_are_delivered_in_slices_and_answered_at_once, 2);
    add_test(busy_sockets_divide_one_slice_and_each_gets_a_part);
    add_test(cheap_ones_are_answered_together);
}
