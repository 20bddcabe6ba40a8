/* Streams: crowds, bursts and bulk, past the sizes of the backends' rings and batches. */
#include "tests/support/core.h"
#include "tests/support/recorder.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { MOST_CLIENTS = 3000 };

static struct record clients[MOST_CLIENTS];
static rota_address_text server;

static size_t echo(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    if (rota_stream_write(stream, data, size) < 0)
        ck_abort_msg("an echo was refused");
    return size;
}

static void start_server(int family)
{
    rota_listener listener;
    rota_listener_options options = {.stream.on_data = echo};
    ck_ok(rota_listen(loop, listening_address(family).text, &options, NULL, &listener));
    server = address_of(listener);
}

static void connect_client(struct record *client)
{
    rota_stream_options options = recording();
    client->consume = consume_pattern;
    ck_ok(rota_connect(loop, server.text, &options, client, &client->stream));
}

static void connect_clients(int count)
{
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = 2 * (rlim_t)count + 100;
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
        skip_test("too few descriptors are allowed");
    for (int i = 0; i < count; i++) {
        connect_client(&clients[i]);
        if (i % 64 == 0)
            settle();
    }
    for (int i = 0; i < count; i++)
        RUN_UNTIL(clients[i].count[ON_OPEN]);
    settle();
}

static void await_echoes(int count)
{
    for (int i = 0; i < count; i++) {
        RUN_UNTIL(clients[i].consumed == clients[i].written || clients[i].count[ON_CLOSE]);
        ck_assert_int_eq(clients[i].count[ON_CLOSE], 0);
    }
}

static void echo_on_all(int count, size_t size)
{
    for (int i = 0; i < count; i++)
        ck_assert_int_ge(write_pattern(&clients[i], size + i % 13), 0);
    await_echoes(count);
}

START_TEST(three_thousand_connections_are_active_at_once)
{
    start_server(OVER_IPV4);
    connect_clients(MOST_CLIENTS);
    for (int round = 0; round < 3; round++)
        echo_on_all(MOST_CLIENTS, 64);
    for (int i = 0; i < MOST_CLIENTS; i++)
        ck_ok(rota_stream_close(clients[i].stream));
    for (int i = 0; i < MOST_CLIENTS; i++)
        EXPECT_CLOSE(clients[i], 0);
}
END_TEST

START_TEST(a_burst_larger_than_the_receive_buffers_loses_nothing)
{
    start_server(_i);
    connect_clients(200);
    echo_on_all(200, 40 * KIB);
    echo_on_all(200, 1);
}
END_TEST

START_TEST(memory_taken_by_a_burst_is_given_back_and_the_streams_still_work)
{
    start_server(OVER_UNIX);
    connect_clients(300);
    size_t quiet = bytes_allocated();
    echo_on_all(300, 15 * KIB);
    RUN_UNTIL(bytes_allocated() < quiet + 512 * KIB);
    run_for_ms(1100);
    echo_on_all(300, 15 * KIB);
}
END_TEST

START_TEST(odd_sizes_between_tiny_and_bulk_keep_their_order)
{
    const size_t sizes[] = {1, 16703, 16704, 16705, 3, 65537, 7, 300001, 4099};
    start_server(_i);
    connect_clients(1);
    for (size_t i = 0; i < 9; i++) {
        echo_on_all(1, sizes[i]);
        for (int small = 0; small < 40; small++)
            echo_on_all(1, 5);
        for (size_t j = 0; j < 9; j++)
            ck_assert_int_ge(write_pattern(clients, sizes[(i + j) % 9]), 0);
        await_echoes(1);
    }
}
END_TEST

static void keep_sending(struct record *client, enum event event)
{
    while ((event == ON_OPEN || event == ON_DRAIN) && write_pattern(client, 64 * KIB) == 0)
        continue;
}

static void start_bulk_sender(struct record *client)
{
    client->react = keep_sending;
    connect_client(client);
}

START_TEST(bulk_senders_that_join_in_turn_all_make_progress)
{
    start_server(OVER_UNIX);
    for (int joined = 1; joined <= 8; joined++) {
        start_bulk_sender(&clients[joined - 1]);
        for (int i = 0; i < joined; i++) {
            size_t target = clients[i].consumed + 64 * KIB;
            for (int turns = 0; clients[i].consumed < target; turns++) {
                ck_assert_int_lt(turns, 100);
                ck_assert_int_eq(rota_loop_step(loop, rota_seconds(1)), 1);
            }
        }
    }
}
END_TEST

START_TEST(a_ping_beside_a_bulk_stream_is_answered_in_a_few_turns)
{
    start_server(OVER_UNIX);
    connect_clients(1);
    start_bulk_sender(&clients[1]);
    RUN_UNTIL(clients[1].consumed);
    for (int ping = 0; ping < 20; ping++) {
        size_t bulk = clients[1].consumed;
        ck_ok(write_pattern(clients, 8));
        for (int turns = 0; clients->consumed < clients->written; turns++) {
            ck_assert_int_lt(turns, 10);
            ck_assert_int_eq(rota_loop_step(loop, rota_seconds(1)), 1);
        }
        ck_assert_uint_lt(clients[1].consumed - bulk, 8 * MIB);
    }
}
END_TEST

static void do_nothing(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
}

START_TEST(timers_and_connections_can_churn_amid_traffic)
{
    enum { COUNT = 32 };
    rota_timer timers[COUNT] = {0};
    start_server(OVER_IPV4);
    connect_clients(COUNT);
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < COUNT; i++) {
            rota_timer_cancel(timers[i]);
            ck_ok(rota_timer_start(loop, rota_us(i * 100), do_nothing, NULL, &timers[i]));
        }
        echo_on_all(COUNT, 100);
        struct record *leaver = &clients[round % COUNT];
        ck_ok(rota_stream_close(leaver->stream));
        EXPECT_CLOSE(*leaver, 0);
        *leaver = (struct record){0};
        connect_client(leaver);
    }
}
END_TEST

START_TEST(a_loop_with_many_reads_armed_sleeps)
{
    start_server(OVER_IPV4);
    connect_clients(100);
    echo_on_all(100, 10);
    expect_idle();
}
END_TEST

/* It refills the socket before each read, so the loop can never catch up. */
static size_t consume_and_refill(struct record *record, const char *data, size_t size)
{
    static const char chunk[64 * KIB];
    (void)record, (void)data;
    while (peer_send_some(far, chunk, sizeof chunk) > 0)
        continue;
    return size;
}

START_TEST(a_sender_that_never_lets_up_starves_no_timer)
{
    int fds[2], fired = 0;
    rota_stream_options options = recording();
    use_clock(ROTA_CLOCK_MANUAL);
    connected_pair(_i, fds);
    far = fds[1];
    near.consume = consume_and_refill;
    ck_ok(rota_stream_adopt(loop, fds[0], &options, &near, &near.stream));
    peer_send_text(far, "go");
    RUN_UNTIL(near.consumed > MIB);
    for (int due = 1; due <= 20; due++) {
        size_t before = near.consumed;
        ck_ok(rota_timer_start(loop, rota_ms(1), count_call, &fired, NULL));
        ck_ok(rota_advance_clock(loop, rota_ms(1)));
        ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
        ck_assert_int_eq(fired, due);
        ck_assert_uint_lt(near.consumed - before, 16 * MIB);
    }
    free_loop();
    close(far);
}
END_TEST

void add_tests(void)
{
    add_test(three_thousand_connections_are_active_at_once);
    add_loop_test(a_burst_larger_than_the_receive_buffers_loses_nothing, FAMILY_COUNT);
    add_test(memory_taken_by_a_burst_is_given_back_and_the_streams_still_work);
    add_loop_test(odd_sizes_between_tiny_and_bulk_keep_their_order, FAMILY_COUNT);
    add_test(bulk_senders_that_join_in_turn_all_make_progress);
    add_test(a_ping_beside_a_bulk_stream_is_answered_in_a_few_turns);
    add_test(timers_and_connections_can_churn_amid_traffic);
    add_test(a_loop_with_many_reads_armed_sleeps);
    add_loop_test(a_sender_that_never_lets_up_starves_no_timer, FAMILY_COUNT);
}
