/* Descriptors that are ready again and again. On io_uring they move between the ring and an epoll
 * set, which the kernel is asked to confirm. No backend may let that show. */
#include "tests/support/core.h"
#include "tests/support/kernel.h"
#include "tests/support/recorder.h"

#include <pthread.h>
#include <sys/resource.h>

enum { CROWD = 16, TURNS_TO_MOVE = 200 };

static struct probe probes[CROWD];

static void open_ready_crowd(void)
{
    listen_idly();
    for (int i = 0; i < CROWD; i++) {
        open_probe(&probes[i], ROTA_READABLE);
        make_readable(&probes[i]);
    }
}

/* Each turn must report the first `ready` probes once, and no others. */
static void expect_turns(int turns, int ready)
{
    for (int turn = 0; turn < turns; turn++) {
        for (int i = 0; i < CROWD; i++)
            probes[i].calls = 0;
        step_now();
        for (int i = 0; i < CROWD; i++)
            REQUIRE(probes[i].calls == (i < ready));
    }
}

static void close_crowd(void)
{
    free_loop();
    for (int i = 0; i < CROWD; i++)
        close_probe(&probes[i]);
}

START_TEST(a_watcher_is_reported_in_every_turn_as_a_crowd_comes_and_goes)
{
    open_ready_crowd();
    for (int round = 0; round < 2; round++) {
        expect_turns(TURNS_TO_MOVE, CROWD);
        expect_in_set(probes[0].fd, true);
        for (int i = 1; i < CROWD; i++)
            take_byte(&probes[i]);
        expect_turns(TURNS_TO_MOVE, 1);
        expect_in_set(probes[0].fd, false);
        take_byte(&probes[0]);
        expect_turns(2, 0);
        expect_idle();
        for (int i = 0; i < CROWD; i++)
            make_readable(&probes[i]);
    }
    close_crowd();
}
END_TEST

static void silence_everyone(struct probe *caller)
{
    (void)caller;
    for (int i = 0; i < CROWD; i++)
        ck_ok(i % 2 ? rota_watcher_close(probes[i].watcher)
                    : rota_watcher_set_events(probes[i].watcher, 0));
}

START_TEST(no_event_follows_a_close_or_a_change_in_whichever_turn_it_comes)
{
    open_ready_crowd();
    expect_turns(_i, CROWD);
    for (int i = 0; i < CROWD; i++)
        probes[i].then = silence_everyone;
    step_now();
    expect_turns(3, 0);
    expect_idle();
    close_crowd();
}
END_TEST

START_TEST(a_regular_file_stays_ready_during_and_after_a_crowd)
{
    struct probe file = {.fd = pattern_file(1), .peer = -1};
    open_ready_crowd();
    ck_ok(rota_watch(loop, file.fd, ROTA_READABLE, &probe_options, &file, &file.watcher));
    expect_turns(TURNS_TO_MOVE, CROWD);
    for (int i = 0; i < CROWD; i++)
        take_byte(&probes[i]);
    for (int turn = 0; turn < TURNS_TO_MOVE; turn++)
        REQUIRE(rota_loop_step(loop, rota_forever()) == 1);
    ck_assert_int_eq(file.calls, TURNS_TO_MOVE + TURNS_TO_MOVE);
    close_crowd();
    close_probe(&file);
}
END_TEST

START_TEST(a_crowd_is_served_with_no_descriptor_to_spare)
{
    struct rlimit limit;
    skip_on_libkqueue("libkqueue needs descriptors of its own");
    open_ready_crowd();
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    int lowest_free = dup(probes[0].fd);
    close(lowest_free);
    ck_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)(lowest_free + _i), limit.rlim_max}));
    expect_turns(TURNS_TO_MOVE, CROWD);
    ck_ok(setrlimit(RLIMIT_NOFILE, &limit));
    expect_in_set(probes[0].fd, false);
    expect_turns(TURNS_TO_MOVE, CROWD);
    expect_in_set(probes[0].fd, true);
    close_crowd();
}
END_TEST

START_TEST(or_when_an_allocation_fails)
{
    open_ready_crowd();
    step_now();
    fail_allocation((size_t)_i + 1);
    expect_turns(TURNS_TO_MOVE, CROWD);
    close_crowd();
}
END_TEST

START_TEST(a_child_that_frees_the_loop_leaves_the_crowd_to_its_parent)
{
    open_ready_crowd();
    expect_turns(TURNS_TO_MOVE, CROWD);
    run_in_child(free_loop);
    expect_turns(3, CROWD);
    close_crowd();
}
END_TEST

START_TEST(a_turn_with_watchers_alone_is_one_system_call)
{
    open_probe(probes, ROTA_WRITABLE);
    step_now();
    uint64_t before = stats_now().system_calls;
    for (int turn = 0; turn < TURNS_TO_MOVE; turn++)
        REQUIRE(rota_loop_step(loop, rota_forever()) == 1);
    ck_assert_uint_eq(stats_now().system_calls - before, TURNS_TO_MOVE);
    close_probe(probes);
}
END_TEST

START_TEST(looking_at_a_quiet_watcher_costs_a_ring_next_to_nothing)
{
    struct ring_state ring;
    open_probe(probes, ROTA_READABLE);
    uint64_t before = stats_now().system_calls;
    for (int turn = 0; turn < TURNS_TO_MOVE; turn++)
        step_now();
    if (read_ring_state(&ring))
        ck_assert_uint_lt(stats_now().system_calls - before, TURNS_TO_MOVE / 10);
    make_readable(probes);
    step_now();
    ck_assert_int_eq(probes->calls, 1);
    close_probe(probes);
}
END_TEST

static void *stop_soon(void *unused)
{
    sleep_ms(10);
    rota_loop_stop(loop);
    return unused;
}

START_TEST(another_thread_can_stop_a_loop_that_has_only_a_watcher)
{
    open_probe(probes, ROTA_READABLE);
    for (int round = 0; round < 3; round++) {
        pthread_t thread;
        ck_ok(pthread_create(&thread, NULL, stop_soon, NULL));
        ck_ok(rota_loop_run(loop));
        ck_ok(pthread_join(thread, NULL));
    }
    expect_idle();
    close_probe(probes);
}
END_TEST

enum { MULTITUDE = 1500, WORK_NS = 50000 };

static int served;

static void work_on_byte(struct probe *probe)
{
    take_byte(probe);
    for (int64_t end = monotonic_ns() + WORK_NS; monotonic_ns() < end;)
        continue;
    served++;
}

START_TEST(the_lag_covers_more_watchers_than_one_batch_holds)
{
    static struct probe multitude[MULTITUDE];
    need_descriptors(2 * MULTITUDE + 100);
    for (int i = 0; i < MULTITUDE; i++) {
        open_probe(&multitude[i], ROTA_READABLE);
        multitude[i].then = work_on_byte;
    }
    if (_i)
        listen_idly();
    settle();
    for (int i = 0; i < MULTITUDE; i++)
        make_readable(&multitude[i]);
    RUN_UNTIL(served == MULTITUDE);
    settle();
    rota_stats stats;
    ck_ok(rota_loop_stats(loop, &stats));
    ck_assert_int_ge(stats.longest_lag.ns, (int64_t)MULTITUDE * WORK_NS * 9 / 10);
    free_loop();
    for (int i = 0; i < MULTITUDE; i++)
        close_probe(&multitude[i]);
}
END_TEST

static struct record streams[CROWD];
static int peers[CROWD];
static size_t sent;

/* Under a manual clock no stream is ever found to have had its share of time. */
static void open_streams(void)
{
    use_clock(ROTA_CLOCK_MANUAL);
    listen_idly();
    for (int i = 0; i < CROWD; i++) {
        int fds[2];
        connected_pair(OVER_UNIX, fds);
        peers[i] = fds[1];
        streams[i].consume = consume_pattern;
        rota_stream_options options = recording();
        ck_ok(rota_stream_adopt(loop, fds[0], &options, &streams[i], &streams[i].stream));
    }
}

static void send_to_all(size_t size)
{
    for (int i = 0; i < CROWD; i++)
        peer_send_pattern(peers[i], sent, size);
    sent += size;
}

static void await_all(void)
{
    for (int i = 0; i < CROWD; i++)
        RUN_UNTIL(streams[i].consumed == sent);
}

static void exchange(int rounds, size_t size, bool ends_in_set)
{
    for (int round = 0; round < rounds; round++) {
        send_to_all(size);
        await_all();
    }
    expect_in_set(rota_stream_fd(streams[0].stream), ends_in_set);
}

static void end_streams(void)
{
    for (int i = 0; i < CROWD; i++)
        close(peers[i]);
    for (int i = 0; i < CROWD; i++) {
        RUN_UNTIL(streams[i].count[ON_END]);
        ck_assert_uint_eq(streams[i].consumed, sent);
    }
}

START_TEST(bytes_keep_their_order_as_messages_grow_and_shrink)
{
    open_streams();
    exchange(20, 48 * KIB, true);
    exchange(TURNS_TO_MOVE, 9, false);
    exchange(20, 48 * KIB, true);
    send_to_all(9);
    end_streams();
}
END_TEST

START_TEST(a_stream_of_large_messages_can_be_paused)
{
    open_streams();
    exchange(20, 48 * KIB, true);
    ck_ok(rota_stream_pause(streams[0].stream));
    send_to_all(KIB);
    settle();
    ck_assert_uint_eq(streams[0].consumed, sent - KIB);
    ck_ok(rota_stream_resume(streams[0].stream));
    exchange(20, 48 * KIB, true);
    end_streams();
}
END_TEST

void add_tests(void)
{
    add_test(a_watcher_is_reported_in_every_turn_as_a_crowd_comes_and_goes);
    add_loop_test(no_event_follows_a_close_or_a_change_in_whichever_turn_it_comes, 12);
    add_test(a_regular_file_stays_ready_during_and_after_a_crowd);
    add_loop_test(a_crowd_is_served_with_no_descriptor_to_spare, 2);
    add_loop_test(or_when_an_allocation_fails, 2);
    add_test(a_child_that_frees_the_loop_leaves_the_crowd_to_its_parent);
    add_test(a_turn_with_watchers_alone_is_one_system_call);
    add_test(looking_at_a_quiet_watcher_costs_a_ring_next_to_nothing);
    add_test(another_thread_can_stop_a_loop_that_has_only_a_watcher);
    add_loop_test(the_lag_covers_more_watchers_than_one_batch_holds, 2);
    add_test(bytes_keep_their_order_as_messages_grow_and_shrink);
    add_test(a_stream_of_large_messages_can_be_paused);
}
