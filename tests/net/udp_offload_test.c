/* How UDP output meets the kernel: batching, a refused offload and a full buffer. Loopback does few
 * of these by itself, so the suite stands in for sendmmsg(2), which all but a lone datagram go
 * through. */
#include "tests/support/datagrams.h"

#include <errno.h>

#ifdef __linux__

#include "os/linux_udp.h"

#include <sys/syscall.h>
#include <unistd.h>

static struct station server;
static struct station client;
static int calls;
static int messages_sent;
static int offloads_tried;
static int offload_error;
static int room = -1; /* messages that the kernel will take; negative for any number */

static bool asks_for_offload(struct msghdr *message)
{
    for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
        if (c->cmsg_level == IPPROTO_UDP && c->cmsg_type == UDP_SEGMENT)
            return true;
    }
    return false;
}

#ifdef __GLIBC__
typedef int send_flags;
#else
typedef unsigned send_flags;
#endif

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, send_flags flags)
{
    calls++;
    int sent = 0;
    for (; sent < (int)count; sent++, room--, messages_sent++) {
        bool offload = asks_for_offload(&messages[sent].msg_hdr);
        offloads_tried += offload;
        errno = room == 0 ? EAGAIN : offload ? offload_error : 0;
        if (errno || syscall(SYS_sendmmsg, fd, &messages[sent], 1, flags) < 0)
            break;
    }
    return sent ? sent : -1;
}

static void open_pair(int family, rota_udp_options options)
{
    station_bind(&server, listening_address(family).text, (rota_udp_options){0});
    station_connect(&client, rota_address_format(&server.address).text, options);
}

static void require_offload(void)
{
    if (setsockopt(rota_udp_fd(client.udp), IPPROTO_UDP, UDP_SEGMENT, &(int){0}, sizeof(int)) < 0)
        skip_test("the kernel has no UDP_SEGMENT");
}

static void queue_burst(int count, size_t size)
{
    for (int i = 0; i < count; i++)
        ck_assert_int_ge(station_send(&client, size, NULL), 0);
}

static void exchange_burst(int count, size_t size)
{
    int first = server.received;
    queue_burst(count, size);
    RUN_UNTIL(server.received == first + count);
    for (int i = 0; i < count; i++)
        ck_assert_uint_eq(server.sizes[first + i], size);
}

START_TEST(a_burst_costs_one_system_call)
{
    open_pair(_i, (rota_udp_options){0});
    require_offload();
    exchange_burst(100, 1200);
    ck_assert_int_eq(calls, 1);
    ck_assert_int_eq(messages_sent, 2);
}
END_TEST

START_TEST(a_refused_offload_loses_nothing_and_is_not_tried_again)
{
    open_pair(OVER_IPV4, (rota_udp_options){0});
    require_offload();
    offload_error = (const int[]){EIO, EINVAL, EMSGSIZE}[_i];
    exchange_burst(60, 1200);
    int tried = offloads_tried;
    ck_assert_int_gt(tried, 0);
    exchange_burst(60, 1200);
    ck_assert_int_eq(offloads_tried, tried);
    ck_assert_int_eq(client.errors, 0);
}
END_TEST

static void narrow_path(rota_udp_options options)
{
    open_pair(OVER_IPV6, options);
    require_offload();
    if (setsockopt(rota_udp_fd(client.udp), IPPROTO_IPV6, IPV6_MTU, &(int){1280}, sizeof(int)) < 0)
        skip_test("the kernel has no IPV6_MTU");
}

START_TEST(datagrams_past_the_mtu_go_singly_and_smaller_ones_still_together)
{
    narrow_path((rota_udp_options){0});
    exchange_burst(10, 2000);
    messages_sent = 0;
    exchange_burst(10, 1000);
    ck_assert_int_eq(messages_sent, 1);
    ck_assert_int_eq(client.errors, 0);
}
END_TEST

START_TEST(what_may_not_be_fragmented_is_dropped_alone)
{
    narrow_path((rota_udp_options){.dont_fragment = true});
    static const char probe[2000];
    for (int i = 0; i < 3; i++)
        ck_ok(rota_udp_send(client.udp, probe, sizeof probe, NULL));
    exchange_burst(10, 1000);
    RUN_UNTIL(client.errors);
    ck_assert_int_eq(client.error, -EMSGSIZE);
}
END_TEST

START_TEST(output_waits_for_room_and_keeps_its_order)
{
    open_pair(OVER_IPV4, (rota_udp_options){.high_water = 1000});
    offload_error = _i ? EIO : 0;
    room = 2;
    for (size_t size = 100; size < 110; size++)
        queue_burst(5, size);
    run_for_ms(10);
    ck_assert(server.received > 0 && server.received < 50);
    ck_assert_int_eq(client.drains, 0);
    ck_assert_int_eq(rota_udp_set_peer(client.udp, &server.address), -EBUSY);
    queue_burst(5, 109);
    room = -1;
    RUN_UNTIL(server.received == 55 && client.drains == 1);
    ck_assert_int_eq(client.errors, 0);
}
END_TEST

static void close_while_full(rota_duration linger)
{
    open_pair(OVER_IPV4, (rota_udp_options){.linger_timeout = linger});
    room = 0;
    queue_burst(5, 100);
    ck_ok(rota_udp_close(client.udp));
}

START_TEST(a_close_waits_for_room)
{
    close_while_full(rota_forever());
    run_for_ms(10);
    ck_assert_int_eq(client.closes, 0);
    room = -1;
    RUN_UNTIL(client.closes && server.received == 5);
    ck_ok(client.status);
    ck_assert_uint_eq(client.unsent, 0);
}
END_TEST

START_TEST(a_close_that_finds_no_room_gives_up_and_says_so)
{
    close_while_full(rota_ms(10));
    if (_i)
        free_loop();
    RUN_UNTIL(client.closes);
    ck_assert_int_eq(client.status, _i ? -ECANCELED : -ETIMEDOUT);
    ck_assert_uint_eq(client.unsent, 5);
}
END_TEST

static void make_room(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    room = -1;
}

static void stall_then_make_room(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    sleep_ms(400);
    ck_ok(rota_timer_start(loop, rota_ms(5), make_room, NULL, NULL));
}

START_TEST(a_close_is_not_timed_out_by_the_loops_own_delay)
{
    close_while_full(rota_ms(200));
    ck_ok(rota_timer_start(loop, rota_ms(1), stall_then_make_room, NULL, NULL));
    RUN_UNTIL(client.closes);
    ck_ok(client.status);
    RUN_UNTIL(server.received == 5);
}
END_TEST

START_TEST(a_close_still_times_out_on_a_loop_that_always_stalls)
{
    close_while_full(rota_ms(20));
    for (int turns = 0; !client.closes; turns++) {
        ck_assert_int_lt(turns, 20);
        sleep_ms(10);
        rota_loop_step(loop, rota_ms(0));
    }
    ck_assert_int_eq(client.status, -ETIMEDOUT);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_burst_costs_one_system_call, TCP_FAMILY_COUNT);
    add_loop_test(a_refused_offload_loses_nothing_and_is_not_tried_again, 3);
    add_test(datagrams_past_the_mtu_go_singly_and_smaller_ones_still_together);
    add_test(what_may_not_be_fragmented_is_dropped_alone);
    add_loop_test(output_waits_for_room_and_keeps_its_order, 2);
    add_test(a_close_waits_for_room);
    add_test(a_close_is_not_timed_out_by_the_loops_own_delay);
    add_test(a_close_still_times_out_on_a_loop_that_always_stalls);
    add_loop_test(a_close_that_finds_no_room_gives_up_and_says_so, 2);
}

#else

START_TEST(offload)
{
    skip_test("only Linux cuts datagrams up");
}
END_TEST

void add_tests(void)
{
    add_plain_test(offload);
}

#endif
