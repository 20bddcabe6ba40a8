/* Descriptor watchers. */
#include "tests/support/core.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { BOTH = ROTA_READABLE | ROTA_WRITABLE };

static struct probe pair[2];

/* Returns the events of the one callback in the next turn, or 0 if there is none. */
static int next_events(struct probe *probe)
{
    int before = probe->calls;
    step_now();
    ck_assert_int_le(probe->calls, before + 1);
    return probe->calls > before ? probe->events : 0;
}

static void expect_quiet(const struct probe *probe)
{
    int before = probe->calls;
    ck_assert_int_le(turns_until_timer(rota_ms(20)), 6);
    ck_assert_int_eq(probe->calls, before);
}

static void watch(struct probe *probe, int fd, int peer, int events)
{
    *probe = (struct probe){.fd = fd, .peer = peer};
    ck_ok(rota_watch(loop, fd, events, &probe_options, probe, &probe->watcher));
}

static void fill(int fd)
{
    static const char block[4096];
    while (write(fd, block, sizeof block) > 0)
        continue;
}

static void empty(int fd)
{
    char block[4096];
    while (read(fd, block, sizeof block) > 0)
        continue;
}

START_TEST(input_is_reported_in_every_turn_until_it_is_read)
{
    struct probe probe;
    open_probe(&probe, ROTA_READABLE);
    ck_assert_int_eq(next_events(&probe), 0);
    make_readable(&probe);
    make_readable(&probe);
    ck_assert_int_eq(next_events(&probe), ROTA_READABLE);
    ck_assert_int_eq(next_events(&probe), ROTA_READABLE);
    take_byte(&probe);
    ck_assert_int_eq(next_events(&probe), ROTA_READABLE);
    take_byte(&probe);
    expect_quiet(&probe);
    close_probe(&probe);
}
END_TEST

START_TEST(room_to_write_is_reported_while_there_is_some)
{
    struct probe probe;
    open_probe(&probe, ROTA_WRITABLE);
    ck_assert_int_eq(next_events(&probe), ROTA_WRITABLE);
    fill(probe.fd);
    expect_quiet(&probe);
    empty(probe.peer);
    ck_assert_int_eq(next_events(&probe), ROTA_WRITABLE);
    close_probe(&probe);
}
END_TEST

START_TEST(only_the_latest_choice_of_events_is_reported)
{
    struct probe probe;
    uint64_t random = 1;
    int wanted = 0;
    bool readable = false;
    open_probe(&probe, wanted);
    for (int round = 0; round < 300; round++) {
        for (uint64_t changes = next_random(&random) % 3; changes > 0; changes--) {
            wanted = (int)(next_random(&random) % 4);
            ck_ok(rota_watcher_set_events(probe.watcher, wanted));
        }
        if (next_random(&random) % 2 && (readable = !readable))
            make_readable(&probe);
        if (!readable)
            empty(probe.fd);
        int expected = wanted & (readable ? BOTH : ROTA_WRITABLE);
        int events = next_events(&probe);
        /* A backend may spend a turn on withdrawing its earlier request. */
        if (!events)
            events = next_events(&probe);
        ck_assert_msg(events == expected, "round %d: %d, not %d", round, events, expected);
    }
    close_probe(&probe);
}
END_TEST

START_TEST(a_hang_up_is_reported_as_every_event_that_is_watched)
{
    struct probe probe;
    open_probe(&probe, _i + 1);
    fill(probe.fd);
    step_now();
    close(probe.peer);
    probe.peer = -1;
    ck_assert_int_eq(next_events(&probe), (_i + 1) | ROTA_HANGUP);
    ck_ok(rota_watcher_set_events(probe.watcher, 0));
    expect_quiet(&probe);
    close_probe(&probe);
}
END_TEST

START_TEST(a_half_close_wakes_a_reader_but_not_a_blocked_writer)
{
    struct probe probe;
    open_probe(&probe, ROTA_READABLE);
    fill(probe.fd);
    ck_ok(shutdown(probe.peer, SHUT_WR));
    ck_assert_int_eq(next_events(&probe), ROTA_READABLE | ROTA_HANGUP);
    ck_ok(rota_watcher_set_events(probe.watcher, ROTA_WRITABLE));
    expect_quiet(&probe);
    empty(probe.peer);
    for (int before = probe.calls; probe.calls < before + 3;)
        ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
    ck_assert_int_eq(probe.events & BOTH, ROTA_WRITABLE);
    close_probe(&probe);
}
END_TEST

START_TEST(the_end_of_a_pipe_is_a_hang_up)
{
    struct probe probe;
    int fds[2];
    ck_ok(pipe(fds));
    watch(&probe, fds[_i], -1, _i ? ROTA_WRITABLE : ROTA_READABLE);
    close(fds[!_i]);
    ck_assert_int_eq(next_events(&probe), (_i ? ROTA_WRITABLE : ROTA_READABLE) | ROTA_HANGUP);
    ck_assert_int_eq(fcntl(probe.fd, F_GETFL) & O_NONBLOCK, 0);
    close_probe(&probe);
}
END_TEST

START_TEST(a_regular_file_is_always_ready)
{
    struct probe probe;
    FILE *file = tmpfile();
    ck_assert_ptr_nonnull(file);
    watch(&probe, dup(fileno(file)), -1, BOTH);
    fclose(file);
    ck_assert_int_eq(next_events(&probe), BOTH);
    ck_ok(rota_watcher_set_events(probe.watcher, ROTA_READABLE));
    ck_assert_int_eq(next_events(&probe), ROTA_READABLE);
    ck_ok(rota_watcher_set_events(probe.watcher, 0));
    expect_quiet(&probe);
    close_probe(&probe);
}
END_TEST

START_TEST(watchers_can_share_a_descriptor)
{
    open_probe(&pair[0], ROTA_READABLE);
    watch(&pair[1], pair[0].fd, -1, ROTA_WRITABLE);
    ck_assert_int_eq(next_events(&pair[1]), ROTA_WRITABLE);
    ck_assert_int_eq(pair[0].calls, 0);
    ck_ok(rota_watcher_close(pair[1].watcher));
    expect_quiet(&pair[0]);
    make_readable(&pair[0]);
    ck_assert_int_eq(next_events(&pair[0]), ROTA_READABLE);
    close_probe(&pair[0]);
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    struct probe probe;
    rota_watcher_options unknown = {probe_options.on_ready, .reserved[3] = 1};
    open_probe(&probe, ROTA_WRITABLE);
    ck_assert_int_eq(rota_watch(loop, -1, BOTH, &probe_options, NULL, NULL), -EBADF);
    ck_assert_int_eq(rota_watch(loop, INT32_MAX, BOTH, &probe_options, NULL, NULL), -EBADF);
    ck_assert_int_eq(rota_watch(loop, probe.fd, BOTH, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_watch(loop, probe.fd, BOTH, &(rota_watcher_options){0}, NULL, NULL),
                     -EINVAL);
    ck_assert_int_eq(rota_watch(loop, probe.fd, BOTH, &unknown, NULL, NULL), -ENOTSUP);
    ck_assert_int_eq(rota_watch(loop, probe.fd, 8, &probe_options, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_watcher_set_events(probe.watcher, -1), -EINVAL);
    ck_assert_int_eq(next_events(&probe), ROTA_WRITABLE);
    close_probe(&probe);
    ck_ok(rota_loop_run(loop));
}
END_TEST

static void expect_stale(rota_watcher watcher)
{
    ck_assert_int_eq(rota_watcher_set_events(watcher, BOTH), -ESTALE);
    ck_assert_int_eq(rota_watcher_unref(watcher), -ESTALE);
    ck_assert_int_eq(rota_watcher_ref(watcher), -ESTALE);
    ck_assert_int_eq(rota_watcher_close(watcher), -ESTALE);
}

START_TEST(a_closed_watcher_is_stale_at_once_and_finishes_in_the_next_turn)
{
    expect_stale((rota_watcher){0});
    expect_stale((rota_watcher){loop, 0});
    open_probe(&pair[0], ROTA_READABLE);
    step_now();
    ck_ok(rota_watcher_close(pair[0].watcher));
    expect_stale(pair[0].watcher);
    ck_assert_int_eq(pair[0].closes, 0);
    step_now();
    ck_assert_int_eq(pair[0].closes, 1);
    ck_ok(pair[0].status);
    open_probe(&pair[1], ROTA_READABLE);
    expect_stale(pair[0].watcher);
    close_probe(&pair[0]);
    close_probe(&pair[1]);
}
END_TEST

START_TEST(an_unreferenced_watcher_keeps_no_loop_alive_until_it_closes)
{
    struct probe probe;
    open_probe(&probe, 0);
    ck_assert_int_eq(step_now(), 1);
    ck_ok(rota_watcher_set_events(probe.watcher, ROTA_WRITABLE));
    ck_ok(rota_watcher_unref(probe.watcher));
    ck_ok(rota_watcher_unref(probe.watcher));
    ck_assert_int_eq(step_now(), 0);
    ck_assert_int_eq(probe.calls, 1);
    ck_ok(rota_watcher_ref(probe.watcher));
    ck_assert_int_eq(step_now(), 1);
    ck_ok(rota_watcher_unref(probe.watcher));
    ck_ok(rota_watcher_close(probe.watcher));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(probe.closes, 1);
    close_probe(&probe);
}
END_TEST

static struct probe *other_than(const struct probe *probe)
{
    return &pair[probe == &pair[0]];
}

static void ready_both(void (*then)(struct probe *probe))
{
    for (int i = 0; i < 2; i++) {
        open_probe(&pair[i], ROTA_READABLE);
        pair[i].then = then;
        fill(pair[i].fd);
    }
    step_now();
    make_readable(&pair[0]);
    make_readable(&pair[1]);
    step_now();
    ck_assert_int_eq(pair[0].calls + pair[1].calls, 1);
}

static struct probe successor;

static void replace_the_other(struct probe *probe)
{
    struct probe *other = other_than(probe);
    int fds[2];
    take_byte(probe);
    ck_ok(rota_watcher_close(other->watcher));
    ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    ck_assert_int_eq(dup2(fds[0], other->fd), other->fd);
    close(fds[0]);
    watch(&successor, other->fd, fds[1], ROTA_READABLE);
    other->fd = -1;
}

START_TEST(an_event_reaches_neither_a_closed_watcher_nor_the_next_on_its_number)
{
    ready_both(replace_the_other);
    expect_quiet(&successor);
    ck_assert_int_eq(successor.calls, 0);
    make_readable(&successor);
    ck_assert_int_eq(next_events(&successor), ROTA_READABLE);
    close_probe(&successor);
    close_probe(&pair[0]);
    close_probe(&pair[1]);
}
END_TEST

static void turn_the_other_to_writing(struct probe *probe)
{
    take_byte(probe);
    ck_ok(rota_watcher_set_events(other_than(probe)->watcher, ROTA_WRITABLE));
}

START_TEST(an_event_that_is_no_longer_wanted_is_dropped)
{
    ready_both(turn_the_other_to_writing);
    close_probe(&pair[0]);
    close_probe(&pair[1]);
    ck_assert_int_eq(pair[0].calls + pair[1].calls, 1);
}
END_TEST

START_TEST(a_copy_of_a_closed_descriptor_raises_no_event)
{
    struct probe probe;
    open_probe(&probe, ROTA_READABLE);
    step_now();
    int copy = dup(probe.fd);
    ck_ok(rota_watcher_close(probe.watcher));
    close(probe.fd);
    probe.fd = copy;
    make_readable(&probe);
    expect_quiet(&probe);
    close_probe(&probe);
}
END_TEST

START_TEST(the_peer_sees_the_end_once_watcher_and_descriptor_are_closed)
{
    struct probe probe;
    open_probe(&probe, ROTA_READABLE);
    step_now();
    ck_ok(rota_watcher_close(probe.watcher));
    close(probe.fd);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(poll(&(struct pollfd){probe.peer, POLLIN, 0}, 1, 10000), 1);
    close(probe.peer);
}
END_TEST

static void close_self(rota_watcher watcher, int events, void *calls)
{
    (void)events;
    ++**(int **)calls;
    ck_ok(rota_watcher_close(watcher));
    free(calls);
}

START_TEST(a_watcher_can_close_itself_and_free_its_argument)
{
    struct probe probe;
    int calls = 0;
    int **arg = malloc(sizeof *arg);
    *arg = &calls;
    open_probe(&probe, 0);
    ck_ok(rota_watch(loop, probe.fd, BOTH, &(rota_watcher_options){close_self}, arg, NULL));
    for (int i = 0; i < 3; i++) {
        make_readable(&probe);
        step_now();
    }
    ck_assert_int_eq(calls, 1);
    close_probe(&probe);
}
END_TEST

START_TEST(more_ready_watchers_than_one_batch_holds_all_get_their_turn)
{
    static struct probe probes[450];
    for (int i = 0; i < COUNT_OF(probes); i++) {
        open_probe(&probes[i], ROTA_READABLE);
        make_readable(&probes[i]);
    }
    for (int turn = 0; turn < 20; turn++)
        step_now();
    free_loop();
    for (int i = 0; i < COUNT_OF(probes); i++) {
        REQUIRE(probes[i].calls >= 2 && probes[i].calls <= 20);
        close_probe(&probes[i]);
    }
}
END_TEST

START_TEST(thousands_of_watchers_on_one_descriptor_all_get_their_turn)
{
    static struct probe probes[3000];
    open_probe(&pair[0], 0);
    for (int i = 0; i < COUNT_OF(probes); i++)
        REQUIRE(rota_watch(loop, pair[0].fd, ROTA_READABLE, &probe_options, &probes[i],
                           &probes[i].watcher) == 0);
    step_now();
    make_readable(&pair[0]);
    for (int turn = 0; turn < 400; turn++)
        step_now();
    free_loop();
    for (int i = 0; i < COUNT_OF(probes); i++)
        REQUIRE(probes[i].calls > 0 && probes[i].closes == 1);
    close_probe(&pair[0]);
}
END_TEST

void add_tests(void)
{
    repeat_tests_after(listen_idly);
    add_test(input_is_reported_in_every_turn_until_it_is_read);
    add_test(room_to_write_is_reported_while_there_is_some);
    add_test(only_the_latest_choice_of_events_is_reported);
    add_loop_test(a_hang_up_is_reported_as_every_event_that_is_watched, BOTH);
    add_test(a_half_close_wakes_a_reader_but_not_a_blocked_writer);
    add_loop_test(the_end_of_a_pipe_is_a_hang_up, 2);
    add_test(a_regular_file_is_always_ready);
    add_test(watchers_can_share_a_descriptor);
    add_test(bad_arguments_are_refused);
    add_test(a_closed_watcher_is_stale_at_once_and_finishes_in_the_next_turn);
    add_test(an_unreferenced_watcher_keeps_no_loop_alive_until_it_closes);
    add_test(an_event_reaches_neither_a_closed_watcher_nor_the_next_on_its_number);
    add_test(an_event_that_is_no_longer_wanted_is_dropped);
    add_test(a_copy_of_a_closed_descriptor_raises_no_event);
    add_test(the_peer_sees_the_end_once_watcher_and_descriptor_are_closed);
    add_test(a_watcher_can_close_itself_and_free_its_argument);
    add_test(more_ready_watchers_than_one_batch_holds_all_get_their_turn);
    add_test(thousands_of_watchers_on_one_descriptor_all_get_their_turn);
}
