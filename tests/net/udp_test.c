/* UDP sockets, as the real kernel treats them. */
#include "tests/support/datagrams.h"
#include "tests/support/kernel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULTS ((rota_udp_options){0})
#define TEXT(address) rota_address_format(&(address)).text

static struct station server;
static struct station client;

static void open_pair(int family)
{
    station_bind(&server, listening_address(family).text, DEFAULTS);
    station_connect(&client, TEXT(server.address), DEFAULTS);
}

static void send_burst(int count, size_t size)
{
    for (int i = 0; i < count; i++)
        ck_assert_int_ge(station_send(&client, size, NULL), 0);
}

static void echo(struct station *station, const rota_datagram *datagram)
{
    ck_ok(rota_udp_reply(station->udp, datagram, datagram->data, datagram->size));
}

START_TEST(a_datagram_is_echoed_with_both_addresses)
{
    open_pair(_i);
    server.then = echo;
    ck_ok(station_send(&client, 100, NULL));
    RUN_UNTIL(client.received == 1);
    ck_assert_uint_eq(client.sizes[0], 100);
    ck_assert_str_eq(server.peer.text, TEXT(client.address));
    ck_assert_str_eq(server.local.text, TEXT(server.address));
    ck_assert_str_eq(client.peer.text, TEXT(server.address));
    ck_assert_str_eq(client.local.text, TEXT(client.address));
}
END_TEST

/* Runs of one size, as the offload likes, broken by other sizes and by empty datagrams. */
START_TEST(boundaries_and_order_are_kept_in_any_mix_of_sizes)
{
    static const size_t choices[] = {0, 1, 2, 100, 599, 600, 1199, 1200, 1201, 9000, 33000};
    static size_t sizes[MOST_RECORDED];
    unsigned seed = (unsigned)_i + 1;
    open_pair(_i % TCP_FAMILY_COUNT);
    size_t size = 0;
    for (int sent = 0; sent < 1500;) {
        for (size_t cost = 0; cost < 150000; cost += 2 * size + 1000) {
            if (rand_r(&seed) % (2 + 4 * _i) == 0)
                size = choices[rand_r(&seed) % (sizeof choices / sizeof *choices)];
            ck_ok(station_send(&client, sizes[sent++] = size, NULL));
        }
        RUN_UNTIL(server.received >= sent);
        ck_assert_int_eq(server.received, sent);
    }
    ck_assert_mem_eq(server.sizes, sizes, sizeof sizes);
    ck_assert_int_eq(server.truncated + client.errors, 0);
}
END_TEST

START_TEST(a_plain_socket_receives_a_burst_as_separate_datagrams)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    rota_address address;
    ck_ok(rota_address_parse("127.0.0.1:0", &address));
    ck_ok(bind(fd, (struct sockaddr *)&address.storage, address.length));
    ck_ok(getsockname(fd, (struct sockaddr *)&address.storage, &address.length));
    station_connect(&client, TEXT(address), DEFAULTS);
    send_burst(70, 500);
    ck_ok(rota_udp_flush(client.udp));
    for (int i = 0; i < 70; i++) {
        char bytes[2000];
        ck_assert_int_eq(recv(fd, bytes, sizeof bytes, 0), 500);
        check_pattern(bytes, i * 500, 500);
    }
    close(fd);
}
END_TEST

START_TEST(datagrams_for_different_peers_are_not_mixed)
{
    static struct station other;
    station_bind(&server, "127.0.0.1:0", DEFAULTS);
    station_bind(&other, "127.0.0.1:0", DEFAULTS);
    station_bind(&client, "127.0.0.1:0", DEFAULTS);
    char *pattern = new_pattern(0, 6000);
    for (int i = 0; i < 60; i += 3) {
        for (int j = 0; j < 6; j++)
            ck_ok(rota_udp_send(client.udp, pattern + (i + j % 3) * 100, 100,
                                j < 3 ? &server.address : &other.address));
    }
    free(pattern);
    RUN_UNTIL(server.received == 60 && other.received == 60);
}
END_TEST

START_TEST(the_largest_datagram_arrives_and_a_larger_is_refused)
{
    size_t largest = _i == OVER_IPV4 ? 65507 : 65527;
    open_pair(_i);
    ck_assert_int_eq(station_send(&client, largest + 1, NULL), -EMSGSIZE);
    ck_assert_int_eq(rota_udp_send(client.udp, "", SIZE_MAX, NULL), -EMSGSIZE);
    send_burst(2, largest);
    RUN_UNTIL(server.received == 2);
    ck_assert_uint_eq(server.received_bytes, 2 * largest);
    ck_assert_int_eq(server.truncated, 0);
}
END_TEST

static void skip_what_was_cut(struct station *station, const rota_datagram *datagram)
{
    station->received_bytes += datagram->truncated ? 100 : 0;
}

START_TEST(an_oversized_datagram_is_flagged_as_truncated)
{
    station_bind(&server, "127.0.0.1:0", (rota_udp_options){.max_size = 500});
    station_connect(&client, TEXT(server.address), DEFAULTS);
    server.then = skip_what_was_cut;
    send_burst(3, 600);
    send_burst(2, 500);
    RUN_UNTIL(server.received == 5);
    ck_assert_int_eq(server.truncated, 3);
    for (int i = 0; i < 5; i++)
        ck_assert_uint_eq(server.sizes[i], 500);
}
END_TEST

/* The third case is IPv4 from and to sockets of both families. */
START_TEST(each_datagram_keeps_its_ecn_mark)
{
    rota_address_text where =
        _i < TCP_FAMILY_COUNT ? listening_address(_i) : (rota_address_text){":0"};
    station_bind(&server, where.text, DEFAULTS);
    station_bind(&client, where.text, (rota_udp_options){.dscp = 46});
    rota_address to = station_at(&server, _i == OVER_IPV6 ? "[::1]" : "127.0.0.1");
    char *pattern = new_pattern(0, 160);
    for (int i = 0; i < 16; i++) {
        rota_datagram datagram = {pattern + i * 10, 10, &to, .ecn = (rota_ecn)(i / 2 % 4)};
        ck_ok(rota_udp_send_datagram(client.udp, &datagram));
    }
    free(pattern);
    RUN_UNTIL(server.received == 16);
    for (int i = 0; i < 16; i++)
        ck_assert_int_eq(server.marks[i], i / 2 % 4);
}
END_TEST

/* A connected client hears only from the address that it sent to. */
START_TEST(a_reply_leaves_from_the_address_that_was_asked)
{
    static const char *const cases[][2] = {
        {"0.0.0.0:0", "127.0.0.9"}, {":0", "127.0.0.9"}, {":0", "[::1]"}};
    if (_i == 2)
        listening_address(OVER_IPV6);
    else
        need_local_address(cases[_i][1]);
    station_bind(&server, cases[_i][0], DEFAULTS);
    server.then = echo;
    rota_address asked = station_at(&server, cases[_i][1]);
    station_connect(&client, TEXT(asked), DEFAULTS);
    send_burst(5, 300);
    RUN_UNTIL(client.received == 5);
    ck_assert_str_eq(server.local.text, TEXT(asked));
    ck_assert_str_eq(server.peer.text, TEXT(client.address));
}
END_TEST

START_TEST(a_closed_port_is_reported_and_the_socket_lives)
{
    open_pair(_i);
    rota_address address = server.address;
    ck_ok(rota_udp_close(server.udp));
    RUN_UNTIL(server.closes);
    ck_ok(rota_udp_send(client.udp, "lost", 4, NULL));
    RUN_UNTIL(client.errors);
    ck_assert_int_eq(client.error, -ECONNREFUSED);

    station_bind(&server, TEXT(address), DEFAULTS);
    server.then = echo;
    send_burst(1, 10);
    RUN_UNTIL(client.received == 1);
    ck_assert_int_eq(client.errors, 1);
}
END_TEST

START_TEST(an_earlier_refusal_does_not_cost_the_next_datagram)
{
    open_pair(OVER_IPV4);
    rota_address address = server.address;
    ck_ok(rota_udp_close(server.udp));
    RUN_UNTIL(server.closes);
    ck_ok(rota_udp_pause(client.udp));
    ck_ok(rota_udp_send(client.udp, "lost", 4, NULL));
    run_for_ms(5);
    station_bind(&server, TEXT(address), DEFAULTS);
    send_burst(3, 10);
    RUN_UNTIL(server.received == 3 && client.errors);
    ck_assert_int_eq(client.error, -ECONNREFUSED);
}
END_TEST

START_TEST(shutting_input_down_gives_no_bogus_datagram_and_no_spin)
{
    open_pair(OVER_IPV4);
    ck_ok(shutdown(rota_udp_fd(client.udp), SHUT_RD));
    RUN_UNTIL(client.errors);
    int64_t before = monotonic_ns();
    for (int i = 0; i < 5; i++)
        ck_assert_int_eq(rota_loop_step(loop, rota_ms(10)), 1);
    ck_assert_int_ge(monotonic_ns() - before, rota_ms(20).ns);
    ck_assert_int_eq(client.error, -ROTA_EEOF);
    ck_assert_int_eq(client.errors, 1);
    ck_assert_int_eq(client.received, 0);
    send_burst(1, 10);
    RUN_UNTIL(server.received == 1);
}
END_TEST

static void pause_now_and_then(struct station *station, const rota_datagram *datagram)
{
    (void)datagram;
    if (station->received % 7 == 0)
        ck_ok(rota_udp_pause(station->udp));
}

START_TEST(a_pause_holds_within_a_batch_and_loses_nothing)
{
    open_pair(OVER_IPV4);
    server.then = pause_now_and_then;
    for (size_t size = 100; size < 107; size++)
        send_burst(10, size);
    for (int expected = 7; expected <= 70; expected += 7) {
        RUN_UNTIL(server.received >= expected);
        /* The other socket's input passes through the memory that the batch came in. */
        ck_ok(station_send(&server, 2000, &client.address));
        RUN_UNTIL(client.received == expected / 7);
        ck_assert_int_eq(server.received, expected);
        ck_ok(rota_udp_resume(server.udp));
    }
}
END_TEST

static void close_at_third(struct station *station, const rota_datagram *datagram)
{
    echo(station, datagram);
    if (station->received == 3)
        ck_ok(rota_udp_close(station->udp));
}

START_TEST(closing_from_a_callback_stops_input_and_sends_the_queue)
{
    open_pair(OVER_IPV4);
    server.then = close_at_third;
    send_burst(10, 100);
    RUN_UNTIL(server.closes && client.received == 3);
    ck_assert_int_eq(server.received, 3);
    ck_ok(server.status);
    ck_assert_uint_eq(server.unsent, 0);
    ck_assert_int_eq(station_send(&server, 1, &client.address), -ESTALE);
    ck_assert_int_eq(rota_udp_pause(server.udp), -ESTALE);
    ck_assert_int_eq(rota_udp_close(server.udp), -ESTALE);
}
END_TEST

static void feed_itself(struct station *station, const rota_datagram *datagram)
{
    (void)datagram;
    if (station->received < MOST_RECORDED - 100) {
        ck_ok(station_send(station, 1, &station->address));
        ck_ok(rota_udp_flush(station->udp));
    }
}

START_TEST(a_socket_that_is_never_empty_yields_the_turn)
{
    station_bind(&server, "127.0.0.1:0", DEFAULTS);
    server.then = feed_itself;
    for (int i = 0; i < 64; i++)
        feed_itself(&server, NULL);
    RUN_UNTIL(server.received);
    ck_assert_int_le(server.received, 512);
}
END_TEST

START_TEST(a_burst_after_lone_datagrams_is_soon_read_in_batches)
{
    open_pair(OVER_IPV4);
    for (int i = 1; i <= 3; i++) {
        send_burst(1, 10);
        RUN_UNTIL(server.received == i);
    }
    for (size_t size = 1; size <= 100; size++)
        send_burst(1, size);
    int turns = 0;
    while (server.received < 103) {
        int before = server.received;
        ck_assert_int_eq(rota_loop_step(loop, rota_ms(5)), 1);
        turns += server.received > before;
    }
    ck_assert_int_le(turns, 20);
}
END_TEST

START_TEST(the_queue_signals_its_high_water_mark_and_holds_its_limit)
{
    station_bind(&server, "127.0.0.1:0", DEFAULTS);
    station_connect(&client, TEXT(server.address),
                    (rota_udp_options){.high_water = 4000, .output_limit = 8000});
    size_t size = _i ? 1000 : 0;
    int results[2] = {0};
    int result;
    while ((result = station_send(&client, size, NULL)) >= 0)
        results[result]++;
    ck_assert_int_eq(result, -ENOBUFS);
    ck_assert(results[0] > 0 && results[1] > 0);
    ck_assert_uint_le(client.sent_bytes, 8000);
    RUN_UNTIL(client.drains && server.received == results[0] + results[1]);
    ck_ok(station_send(&client, size, NULL));
    run_for_ms(5);
    ck_assert_int_eq(client.drains, 1);
}
END_TEST

START_TEST(a_group_is_heard_only_between_join_and_leave)
{
    static struct station bystander;
    rota_udp_options shared = {.reuse_port = true};
    need_only_loopback();
    station_bind(&server, _i ? ":0" : "0.0.0.0:0", shared);
    int error = rota_udp_join(server.udp, "239.255.77.1", LOOPBACK);
    if (error == -ENOTSUP && _i)
        skip_test("an IPv6 socket cannot join an IPv4 group here");
    if (error)
        skip_test("the loopback interface has no multicast");
    station_bind(&bystander, TEXT(server.address), shared);
    station_bind(&client, "127.0.0.1:0", (rota_udp_options){.multicast_interface = LOOPBACK});
    rota_address group = station_at(&server, "239.255.77.1");
    server.then = echo;
    for (int i = 0; i < 3; i++)
        ck_ok(station_send(&client, 200, &group));
    RUN_UNTIL(client.received == 3);
    ck_assert_str_eq(server.local.text, TEXT(group));

    ck_ok(rota_udp_leave(server.udp, "239.255.77.1", LOOPBACK));
    ck_ok(station_send(&client, 200, &group));
    run_for_ms(20);
    ck_assert_int_eq(server.received, 3);
    ck_assert_int_eq(bystander.received, 0);
    ck_assert_int_eq(rota_udp_leave(server.udp, "239.255.77.1", LOOPBACK), -EADDRNOTAVAIL);
}
END_TEST

/* Nothing but loopback is up, so the system has a route for the group only if it goes there. */
START_TEST(the_system_may_choose_a_groups_interface)
{
    need_only_loopback();
    station_bind(&server, "0.0.0.0:0", DEFAULTS);
    struct ip_mreq any = {.imr_multiaddr.s_addr = inet_addr("239.255.77.1")};
    int probe = socket(AF_INET, SOCK_DGRAM, 0);
    bool has_route = setsockopt(probe, IPPROTO_IP, IP_ADD_MEMBERSHIP, &any, sizeof any) == 0;
    close(probe);
    if (!has_route)
        skip_test("there is no route for multicast");
    ck_ok(rota_udp_join(server.udp, "239.255.77.1", NULL));
    ck_assert_int_eq(rota_udp_join(server.udp, "239.255.77.1", LOOPBACK), -EADDRINUSE);
    ck_ok(rota_udp_leave(server.udp, "239.255.77.1", NULL));
}
END_TEST

START_TEST(a_group_can_be_joined_for_chosen_sources)
{
    const char *const group = "232.1.2.3";
    need_only_loopback();
    station_bind(&server, "0.0.0.0:0", DEFAULTS);
    int error = rota_udp_join_source(server.udp, group, "127.0.0.2", LOOPBACK);
    if (error == -ENOTSUP || error == -ENOPROTOOPT)
        skip_test("this system has no source-specific groups");
    ck_ok(error);
    station_bind(&client, "127.0.0.1:0", (rota_udp_options){.multicast_interface = LOOPBACK});
    rota_address to = station_at(&server, group);
    ck_ok(rota_udp_send(client.udp, "unheard", 7, &to));
    run_for_ms(20);
    ck_ok(rota_udp_join_source(server.udp, group, "127.0.0.1", LOOPBACK));
    ck_ok(station_send(&client, 200, &to));
    RUN_UNTIL(server.received);
    ck_assert_int_eq(rota_udp_join(server.udp, group, LOOPBACK), -EADDRINUSE);
    ck_ok(rota_udp_leave_source(server.udp, group, "127.0.0.1", LOOPBACK));
    ck_assert_int_eq(rota_udp_leave_source(server.udp, group, "127.0.0.1", LOOPBACK),
                     -EADDRNOTAVAIL);
    ck_ok(station_send(&client, 200, &to));
    run_for_ms(20);
    ck_assert_int_eq(server.received, 1);
}
END_TEST

START_TEST(an_ipv6_group_can_be_joined_and_left)
{
    station_bind(&server, listening_address(OVER_IPV6).text, DEFAULTS);
    if (rota_udp_join(server.udp, "FF01::77", LOOPBACK) != 0)
        skip_test("the loopback interface has no IPv6 multicast");
    ck_assert_int_eq(rota_udp_join(server.udp, "ff01::77", LOOPBACK), -EADDRINUSE);
    ck_ok(rota_udp_leave(server.udp, "ff01::77", LOOPBACK));
    ck_assert_int_eq(rota_udp_leave(server.udp, "ff01::77", LOOPBACK), -EADDRNOTAVAIL);
}
END_TEST

START_TEST(a_broadcast_needs_its_option_and_can_be_answered)
{
#ifndef __linux__
    skip_test("only Linux can broadcast on loopback");
#endif
    station_bind(&server, "0.0.0.0:0", DEFAULTS);
    station_bind(&client, "127.0.0.1:0", (rota_udp_options){.broadcast = _i});
    server.then = echo;
    rota_address everyone = station_at(&server, "127.255.255.255");
    ck_ok(station_send(&client, 10, &everyone));
    RUN_UNTIL(client.received || client.errors);
    ck_assert_int_eq(client.error, _i ? 0 : -EACCES);
}
END_TEST

START_TEST(a_socket_with_a_peer_hears_nobody_else)
{
    static struct station stranger;
    open_pair(OVER_IPV4);
    station_connect(&stranger, TEXT(server.address), DEFAULTS);
    ck_ok(rota_udp_set_peer(server.udp, &client.address));
    ck_assert_int_eq(station_send(&server, 1, &stranger.address), -EISCONN);
    server.then = echo;
    ck_ok(station_send(&stranger, 5, NULL));
    send_burst(1, 10);
    RUN_UNTIL(client.received && stranger.errors);
    ck_assert_int_eq(server.received, 1);
}
END_TEST

START_TEST(an_adopted_socket_works_and_is_closed)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    ck_ok(rota_address_parse("127.0.0.1:0", &server.address));
    ck_ok(bind(fd, (struct sockaddr *)&server.address.storage, server.address.length));
    rota_udp_options options = station_options(DEFAULTS);
    ck_ok(rota_udp_adopt(loop, fd, &options, &server, &server.udp));
    ck_assert_int_eq(rota_udp_fd(server.udp), fd);
    ck_ok(rota_udp_address(server.udp, &server.address));
    station_connect(&client, TEXT(server.address), DEFAULTS);
    send_burst(4, 10);
    RUN_UNTIL(server.received == 4);
}
END_TEST

START_TEST(mistakes_get_errors)
{
    rota_address address;
    station_bind(&server, "127.0.0.1:0", DEFAULTS);
    ck_assert_int_eq(rota_udp_bind(loop, TEXT(server.address), NULL, NULL, NULL), -EADDRINUSE);
    ck_assert_int_eq(rota_udp_bind(loop, "nonsense", NULL, NULL, NULL), -ROTA_EADDRESS);
    ck_assert_int_eq(rota_udp_bind(loop, "unix:path", NULL, NULL, NULL), -EAFNOSUPPORT);
    ck_assert_int_eq(rota_udp_bind(loop, NULL, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_udp_bind(NULL, "127.0.0.1:0", NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_udp_connect(loop, "127.0.0.1:0", NULL, NULL, NULL), -EINVAL);
    const rota_udp_options bad[] = {
        {.dscp = 64}, {.reserved = {1}}, {.multicast_interface = "?"}, {.reserved_bytes[5] = 1}};
    const int errors[] = {-EINVAL, -ENOTSUP, -ENODEV, -ENOTSUP};
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(rota_udp_bind(loop, "127.0.0.1:0", &bad[i], NULL, NULL), errors[i]);
    int stream = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(rota_udp_adopt(loop, stream, NULL, NULL, NULL), -EPROTOTYPE);
    ck_ok(close(stream));
    ck_assert_int_eq(rota_udp_adopt(loop, -1, NULL, NULL, NULL), -EBADF);

    ck_assert_int_eq(rota_udp_send(server.udp, "x", 1, NULL), -EDESTADDRREQ);
    ck_assert_int_eq(rota_udp_send(server.udp, NULL, 1, &server.address), -EINVAL);
    ck_assert_int_eq(rota_udp_reply(server.udp, NULL, "x", 1), -EINVAL);
    rota_datagram marked = {.peer = &server.address, .ecn = (rota_ecn)4};
    ck_assert_int_eq(rota_udp_send_datagram(server.udp, &marked), -EINVAL);
    address = station_at(&server, "[::1]");
    ck_assert_int_eq(rota_udp_send(server.udp, "x", 1, &address), -EAFNOSUPPORT);
    ck_assert_int_eq(rota_udp_set_peer(server.udp, &address), -EAFNOSUPPORT);
    ck_assert_int_eq(rota_udp_join(server.udp, "127.0.0.1", LOOPBACK), -EINVAL);
    ck_assert_int_eq(rota_udp_join(server.udp, "ff01::77", LOOPBACK), -EAFNOSUPPORT);
    ck_assert_int_eq(rota_udp_join(server.udp, "239.255.77.1", "?"), -ENODEV);
    ck_assert_int_eq(rota_udp_send((rota_udp){0}, "x", 1, NULL), -ESTALE);
}
END_TEST

START_TEST(an_unreferenced_socket_lets_the_loop_end_but_still_sends)
{
    open_pair(OVER_IPV4);
    ck_ok(rota_udp_unref(server.udp));
    ck_ok(rota_udp_unref(client.udp));
    send_burst(2, 10);
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_udp_ref(server.udp));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    RUN_UNTIL(server.received == 2);
}
END_TEST

START_TEST(freeing_the_loop_cancels_and_counts_what_was_queued)
{
    open_pair(OVER_IPV4);
    server.then = pause_now_and_then;
    send_burst(20, 10);
    RUN_UNTIL(server.received == 7);
    send_burst(5, 10);
    send_burst(2, 0);
    free_loop();
    ck_assert_int_eq(server.status, -ECANCELED);
    ck_assert_int_eq(client.status, -ECANCELED);
    ck_assert_uint_eq(client.unsent, 7);
}
END_TEST

START_TEST(a_forked_child_does_not_send_the_parents_queue)
{
    open_pair(OVER_IPV4);
    send_burst(3, 10);
    pid_t child = fork();
    if (child == 0) {
        bool refused = rota_udp_flush(client.udp) == -ECHILD;
        free_loop();
        _exit(!refused || bytes_allocated());
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_ok(status);
    RUN_UNTIL(server.received >= 3);
    run_for_ms(5);
    ck_assert_int_eq(server.received, 3);
}
END_TEST

static void exchange_as_far_as_memory_allows(void)
{
    rota_udp_options options = station_options(DEFAULTS);
    server = (struct station){.then = pause_now_and_then};
    int result = rota_udp_bind(loop, "127.0.0.1:0", &options, &server, &server.udp);
    if (result) {
        ck_assert_int_eq(result, -ENOMEM);
        return;
    }
    ck_ok(rota_udp_address(server.udp, &server.address));
    int sent = 0;
    for (int i = 0; i < 40; i++) {
        result = station_send(&server, 1000, &server.address);
        ck_assert(result == 0 || result == -ENOMEM);
        sent += result == 0;
    }
    while (server.received < sent && !server.errors) {
        ck_ok(rota_udp_resume(server.udp));
        ck_assert_int_eq(rota_loop_step(loop, rota_ms(5)), 1);
    }
    ck_assert(server.received == sent || server.error == -ENOMEM);
}

START_TEST(every_allocation_may_fail)
{
    size_t n = 0;
    for (bool failed = true; failed;) {
        remake_loop((rota_loop_options){0});
        fail_allocation(++n);
        exchange_as_far_as_memory_allows();
        failed = allocation_failed();
        fail_allocation(0);
    }
    ck_assert_uint_gt(n, 5);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_datagram_is_echoed_with_both_addresses, TCP_FAMILY_COUNT);
    add_loop_test(boundaries_and_order_are_kept_in_any_mix_of_sizes, 4);
    add_test(a_plain_socket_receives_a_burst_as_separate_datagrams);
    add_test(datagrams_for_different_peers_are_not_mixed);
    add_loop_test(the_largest_datagram_arrives_and_a_larger_is_refused, TCP_FAMILY_COUNT);
    add_test(an_oversized_datagram_is_flagged_as_truncated);
    add_loop_test(each_datagram_keeps_its_ecn_mark, 3);
    add_loop_test(a_reply_leaves_from_the_address_that_was_asked, 3);
    add_loop_test(a_closed_port_is_reported_and_the_socket_lives, TCP_FAMILY_COUNT);
    add_test(an_earlier_refusal_does_not_cost_the_next_datagram);
    add_test(shutting_input_down_gives_no_bogus_datagram_and_no_spin);
    add_test(a_pause_holds_within_a_batch_and_loses_nothing);
    add_test(closing_from_a_callback_stops_input_and_sends_the_queue);
    add_test(a_socket_that_is_never_empty_yields_the_turn);
    add_test(a_burst_after_lone_datagrams_is_soon_read_in_batches);
    add_loop_test(the_queue_signals_its_high_water_mark_and_holds_its_limit, 2);
    add_loop_test(a_group_is_heard_only_between_join_and_leave, 2);
    add_test(the_system_may_choose_a_groups_interface);
    add_test(a_group_can_be_joined_for_chosen_sources);
    add_test(an_ipv6_group_can_be_joined_and_left);
    add_loop_test(a_broadcast_needs_its_option_and_can_be_answered, 2);
    add_test(a_socket_with_a_peer_hears_nobody_else);
    add_test(an_adopted_socket_works_and_is_closed);
    add_test(mistakes_get_errors);
    add_test(an_unreferenced_socket_lets_the_loop_end_but_still_sends);
    add_test(freeing_the_loop_cancels_and_counts_what_was_queued);
    add_test(a_forked_child_does_not_send_the_parents_queue);
    add_test(every_allocation_may_fail);
}
