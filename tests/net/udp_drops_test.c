/* The count of datagrams that a UDP socket has dropped. */
#include "tests/support/core.h"
#include "tests/support/datagrams.h"

enum { FLOOD = 300 };

static const rota_udp_options counting = {.count_drops = true, .kernel_buffer = 8192};
static struct station server, client;

static void open_pair(int family, rota_udp_options options)
{
    rota_udp probe;
    if (rota_udp_bind(loop, "127.0.0.1:0", &counting, NULL, &probe) == -ENOTSUP)
        skip_test("this system does not count a socket's drops");
    ck_ok(rota_udp_close(probe));
    station_bind(&server, listening_address(family).text, options);
    station_connect(&client, rota_address_format(&server.address).text, (rota_udp_options){0});
}

static int drops_of(const struct station *station)
{
    uint64_t count = UINT64_MAX;
    ck_ok(rota_udp_drops(station->udp, &count));
    return (int)count;
}

/* More than the server's buffer holds. What it keeps is the start, which continues its pattern. */
static void flood(bool in_runs)
{
    client.sent_bytes = server.received_bytes;
    for (int i = 0; i < FLOOD; i++) {
        ck_ok(station_send(&client, 200, NULL));
        if (!in_runs)
            ck_ok(rota_udp_flush(client.udp));
    }
    ck_ok(rota_udp_flush(client.udp));
}

static void expect_all_accounted_for(const struct station *station, int sent)
{
    RUN_UNTIL(station->received + drops_of(station) >= sent);
    run_for_ms(2);
    ck_assert_int_eq(station->received + drops_of(station), sent);
}

START_TEST(every_datagram_is_delivered_or_counted_with_none_arriving_later)
{
    open_pair(_i / 2, counting);
    ck_assert_int_eq(drops_of(&server), 0);
    for (int round = 1; round <= 2; round++) {
        int before = drops_of(&server);
        ck_ok(rota_udp_pause(server.udp));
        flood(_i % 2);
        RUN_UNTIL(drops_of(&server) > before);
        ck_ok(rota_udp_resume(server.udp));
        expect_all_accounted_for(&server, round * FLOOD);
    }
}

START_TEST(an_adopted_socket_brings_its_earlier_drops)
{
    static struct station heir;
    open_pair(OVER_IPV4, counting);
    ck_ok(rota_udp_pause(server.udp));
    flood(true);
    station_adopt(&heir, dup(rota_udp_fd(server.udp)), counting);
    expect_all_accounted_for(&heir, FLOOD);
    ck_assert_int_gt(drops_of(&heir), 0);
    ck_assert_int_eq(drops_of(&server), drops_of(&heir));
}

static void pause_without_memory(struct station *station, const rota_datagram *datagram)
{
    (void)datagram;
    station->then = NULL;
    ck_ok(rota_udp_pause(station->udp));
    fail_allocation(1);
}

START_TEST(a_datagram_that_a_pause_cannot_keep_is_counted)
{
    static char large[40000]; /* the loop has no spare block of this size */
    open_pair(OVER_IPV4, (rota_udp_options){.count_drops = true});
    server.then = pause_without_memory;
    ck_assert_int_eq(send(rota_udp_fd(client.udp), large, 0, 0), 0);
    ck_assert_int_eq(send(rota_udp_fd(client.udp), large, sizeof large, 0), sizeof large);
    RUN_UNTIL(server.errors);
    ck_assert_int_eq(server.error, -ENOMEM);
    ck_assert_int_eq(drops_of(&server), 1);
}

START_TEST(mistakes_get_errors)
{
    open_pair(OVER_IPV4, counting);
    uint64_t count = 7;
    ck_assert_int_eq(rota_udp_drops(server.udp, NULL), -EINVAL);
    ck_assert_int_eq(rota_udp_drops(client.udp, &count), -EINVAL);
    ck_ok(rota_udp_close(server.udp));
    ck_assert_int_eq(rota_udp_drops(server.udp, &count), -ESTALE);
    ck_assert_uint_eq(count, 7);
}

void add_tests(void)
{
    add_loop_test(every_datagram_is_delivered_or_counted_with_none_arriving_later,
                  2 * TCP_FAMILY_COUNT);
    add_test(an_adopted_socket_brings_its_earlier_drops);
    add_test(a_datagram_that_a_pause_cannot_keep_is_counted);
    add_test(mistakes_get_errors);
}
