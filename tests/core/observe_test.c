/* Statistics, the list of what keeps a loop alive, and the stall hooks. */
#include "tests/support/sockets.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static void nothing(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
}

static void block_30_ms(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    sleep_ms(30);
}

static size_t count_of(const char *kind)
{
    rota_stats stats = stats_now();
    for (size_t i = 0; i < stats.kind_count; i++) {
        if (strcmp(stats.kinds[i].name, kind) == 0)
            return stats.kinds[i].count;
    }
    return 0;
}

static uint64_t lags_from(const rota_stats *stats, int bucket)
{
    uint64_t count = 0;
    for (; bucket < ROTA_LAG_BUCKETS; bucket++)
        count += stats->lag[bucket];
    return count;
}

START_TEST(time_is_split_into_work_and_sleep)
{
    ck_assert_int_eq(stats_now().uptime.ns, 0);
    ck_ok(rota_timer_start(loop, rota_ms(40), block_30_ms, NULL, NULL));
    ck_ok(rota_loop_run(loop));
    rota_stats stats = stats_now();
    ck_assert_uint_ge(stats.turns, 1);
    ck_assert_int_ge(stats.uptime.ns - stats.idle.ns, rota_ms(30).ns);
    ck_assert_int_gt(stats.idle.ns, 0);
    ck_assert_double_eq_tol(stats.utilisation, 1 - (double)stats.idle.ns / (double)stats.uptime.ns,
                            1e-9);
    ck_assert_int_ge(stats.longest_lag.ns, rota_ms(30).ns);
    ck_assert_uint_ge(lags_from(&stats, 15), 1); /* from 16 ms */

    sleep_ms(20); /* a loop that is not being run is idle */
    ck_assert_int_ge(stats_now().idle.ns, stats.idle.ns + rota_ms(20).ns);
    ck_assert_int_eq(stats_now().longest_lag.ns, stats.longest_lag.ns);
}

static void chain(rota_loop *unused, void *left)
{
    (void)unused;
    if (--*(int *)left == 500)
        sleep_ms(30);
    if (*(int *)left > 0)
        ck_ok(rota_immediate_start(loop, chain, left, NULL));
}

START_TEST(a_slow_turn_among_quick_ones_shows)
{
    int left = 1000;
    ck_ok(rota_immediate_start(loop, chain, &left, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_uint_eq(stats_now().turns, 1000);
    ck_assert_int_ge(stats_now().longest_lag.ns, rota_ms(30).ns);
}

START_TEST(the_total_lag_agrees_with_the_buckets)
{
    ck_assert_int_eq(stats_now().total_lag.ns, 0);
    ck_ok(rota_timer_start(loop, rota_ms(1), block_30_ms, NULL, NULL));
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_timer_start(loop, rota_ms(1), block_30_ms, NULL, NULL));
    ck_ok(rota_loop_run(loop));
    rota_stats stats = stats_now();
    int64_t least_us = 0, most_us = 0;
    for (int n = 0; n < ROTA_LAG_BUCKETS; n++) {
        least_us += (int64_t)stats.lag[n] * ((INT64_C(1) << n) / 2);
        most_us += (int64_t)stats.lag[n] * (INT64_C(1) << n);
    }
    ck_assert_int_ge(stats.total_lag.ns, rota_us(least_us).ns);
    ck_assert_int_lt(stats.total_lag.ns, rota_us(most_us).ns);
    ck_assert_int_ge(stats.total_lag.ns, stats.longest_lag.ns + rota_ms(30).ns);
}

static size_t echo_pairs(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    size = size < 2 ? 0 : 2;
    ck_ok(rota_stream_write(stream, data, size));
    return size;
}

static rota_stream open_echo(int *peer)
{
    int fds[2];
    rota_stream stream;
    connected_pair(OVER_IPV4, fds);
    ck_ok(rota_stream_adopt(loop, fds[0], &(rota_stream_options){.on_data = echo_pairs}, NULL,
                            &stream));
    *peer = fds[1];
    return stream;
}

START_TEST(bytes_calls_and_queues_are_counted)
{
    int peer;
    rota_stream stream = open_echo(&peer);
    peer_send_text(peer, "abcde");
    peer_expect(peer, "abcd");
    ck_ok(rota_stream_write(stream, "xyz", 3));
    ck_ok(rota_next_tick(loop, nothing, NULL));
    ck_ok(rota_microtask(loop, nothing, NULL));
    ck_ok(rota_microtask(loop, nothing, NULL));
    rota_stats stats = stats_now();
    ck_assert(stats.bytes_received == 5 && stats.bytes_sent == 4);
    ck_assert(stats.input_bytes == 1 && stats.output_bytes == 3);
    ck_assert(stats.ticks == 1 && stats.microtasks == 2);
    ck_ok(rota_stream_flush(stream));
    ck_assert_uint_eq(stats_now().system_calls, stats.system_calls + 1);
    close(peer);
}

static void count_datagram(rota_udp udp, const rota_datagram *datagram, void *count)
{
    (void)udp, (void)datagram;
    ++*(int *)count;
}

START_TEST(datagrams_are_counted_and_their_socket_is_listed)
{
    int count = 0;
    rota_udp udp;
    rota_address self;
    rota_udp_options options = {.on_datagram = count_datagram};
    ck_ok(rota_udp_bind(loop, "127.0.0.1:0", &options, &count, &udp));
    ck_ok(rota_udp_address(udp, &self));
    for (int i = 0; i < 3; i++)
        ck_ok(rota_udp_send(udp, "ping", 4, &self));
    RUN_UNTIL(count == 3);
    ck_assert(stats_now().bytes_sent == 12 && stats_now().bytes_received == 12);
    rota_culprit listed;
    ck_assert_int_eq(rota_loop_list_alive(loop, &listed, 1), 1);
    ck_assert_ptr_nonnull(strstr(listed.text, rota_address_format(&self).text));
}

START_TEST(live_things_are_counted_by_kind)
{
    int peer;
    rota_timer timer;
    rota_stream stream = open_echo(&peer);
    ck_ok(rota_listen(loop, "127.0.0.1:0", NULL, NULL, NULL));
    ck_ok(rota_timer_start(loop, rota_seconds(60), nothing, NULL, &timer));
    ck_ok(rota_timer_start(loop, rota_seconds(60), nothing, NULL, NULL));
    ck_ok(rota_immediate_start(loop, nothing, NULL, NULL));
    ck_ok(rota_task_post(loop, ROTA_BACKGROUND, nothing, NULL, NULL));
    ck_assert(count_of("timer") == 2 && count_of("immediate") == 1 && count_of("task") == 1);
    ck_assert(count_of("stream") == 1 && count_of("listener") == 1);
    ck_ok(rota_timer_cancel(timer));
    ck_ok(rota_stream_abort(stream));
    RUN_UNTIL(count_of("stream") + count_of("immediate") + count_of("task") == 0);
    ck_assert_uint_eq(count_of("timer"), 1);
    close(peer);
}

static const rota_culprit *find(const rota_culprit *list, int64_t count, const char *kind)
{
    for (int64_t i = 0; i < count; i++) {
        if (strcmp(list[i].kind, kind) == 0)
            return &list[i];
    }
    ck_abort_msg("no %s is listed", kind);
    return NULL;
}

START_TEST(the_listing_names_exactly_what_keeps_the_loop_alive)
{
    int peer;
    rota_timer timer;
    rota_listener listener;
    rota_stream stream = open_echo(&peer);
    rota_address local;
    ck_ok(rota_stream_peer_address(stream, &local));
    ck_ok(rota_listen(loop, "127.0.0.1:0", NULL, NULL, &listener));
    ck_ok(rota_timer_repeat(loop, rota_ms(1500), nothing, NULL, &timer));

    rota_culprit list[4];
    ck_assert_int_eq(rota_loop_list_alive(loop, NULL, 0), 3);
    ck_assert_int_eq(rota_loop_list_alive(loop, list, 1), 3);
    ck_assert_int_eq(rota_loop_list_alive(loop, list, 4), 3);
    ck_assert(find(list, 3, "timer")->function == (void (*)(void))nothing);
    ck_assert_ptr_nonnull(strstr(find(list, 3, "timer")->text, "timer every 1500 ms, calling "));
    ck_assert_ptr_nonnull(strstr(find(list, 3, "listener")->text, address_of(listener).text));
    ck_assert_ptr_nonnull(strstr(find(list, 3, "stream")->text, rota_address_format(&local).text));
    ck_assert(find(list, 3, "stream")->function == (void (*)(void))echo_pairs);

    ck_ok(rota_timer_unref(timer));
    ck_ok(rota_listener_unref(listener));
    ck_ok(rota_stream_unref(stream));
    ck_assert_int_eq(rota_loop_list_alive(loop, list, 4), 0);
    ck_ok(rota_loop_run(loop));
    close(peer);
}

static int reports;
static rota_culprit culprit;

static void remember(rota_loop *unused, const rota_culprit *found, rota_duration elapsed,
                     void *least)
{
    (void)unused;
    ck_assert_int_ge(elapsed.ns, ((rota_duration *)least)->ns);
    /* On a loaded machine, any callback may be slow. */
    if (found->function != (void (*)(void))nothing) {
        culprit = *found;
        reports++;
    }
}

static rota_value block_in_async(rota_loop *unused, void *arg)
{
    rota_await(rota_sleep(loop, rota_ms(1)), NULL);
    block_30_ms(unused, arg);
    return rota_result(0);
}

START_TEST(a_slow_callback_is_named)
{
    static const char *const kinds[] = {"timer",     "immediate", "tick",
                                        "microtask", "task",      "async function"};
    rota_duration limit = rota_ms(25);
    ck_ok(rota_on_slow_callback(loop, limit, remember, &limit));
    ck_ok(rota_immediate_start(loop, nothing, NULL, NULL));
    ck_ok(_i == 0   ? rota_timer_start(loop, rota_ms(1), block_30_ms, NULL, NULL)
          : _i == 1 ? rota_immediate_start(loop, block_30_ms, NULL, NULL)
          : _i == 2 ? rota_next_tick(loop, block_30_ms, NULL)
          : _i == 3 ? rota_microtask(loop, block_30_ms, NULL)
          : _i == 4 ? rota_task_post(loop, ROTA_USER_VISIBLE, block_30_ms, NULL, NULL)
                    : rota_async_start(loop, block_in_async, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_ge(reports, 1);
    ck_assert_str_eq(culprit.kind, kinds[_i]);
    ck_assert(culprit.function ==
              (_i < 5 ? (void (*)(void))block_30_ms : (void (*)(void))block_in_async));

    reports = 0;
    ck_ok(rota_on_slow_callback(loop, limit, NULL, NULL));
    ck_ok(rota_immediate_start(loop, block_30_ms, NULL, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(reports, 0);
}

static void tick_until_reported_twice(rota_loop *unused, void *arg)
{
    (void)unused;
    if (reports < 2)
        ck_ok(rota_next_tick(loop, tick_until_reported_twice, arg));
}

START_TEST(an_endless_drain_is_reported_while_it_runs)
{
    rota_duration least = rota_ms(50);
    int64_t start = monotonic_ns();
    ck_ok(rota_on_endless_drain(loop, (rota_duration){0}, remember, &least));
    ck_ok(rota_next_tick(loop, tick_until_reported_twice, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_ge(monotonic_ns() - start, 2 * least.ns);
    ck_assert_str_eq(culprit.kind, "tick");
    ck_assert(culprit.function == (void (*)(void))tick_until_reported_twice);
}

START_TEST(bad_arguments_are_refused)
{
    ck_assert_int_eq(rota_loop_stats(loop, NULL), -EINVAL);
    ck_assert_int_eq(rota_loop_list_alive(loop, NULL, 1), -EINVAL);
    ck_assert_int_eq(rota_on_slow_callback(loop, rota_ms(-1), remember, NULL), -EINVAL);
}

void add_tests(void)
{
    add_test(time_is_split_into_work_and_sleep);
    add_test(a_slow_turn_among_quick_ones_shows);
    add_test(the_total_lag_agrees_with_the_buckets);
    add_test(bytes_calls_and_queues_are_counted);
    add_test(datagrams_are_counted_and_their_socket_is_listed);
    add_test(live_things_are_counted_by_kind);
    add_test(the_listing_names_exactly_what_keeps_the_loop_alive);
    add_loop_test(a_slow_callback_is_named, 6);
    add_test(an_endless_drain_is_reported_while_it_runs);
    add_plain_test(bad_arguments_are_refused);
}
