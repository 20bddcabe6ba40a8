/* Descriptor watchers whose descriptor has copies, or other watchers. */
#include "tests/support/core.h"

#include <poll.h>
#include <sys/socket.h>

static struct probe probe, bystander;

static void expect_no_spin(void)
{
    ck_assert_int_le(turns_until_timer(rota_ms(20)), 8);
}

static void watch(struct probe *other, int fd, int events)
{
    *other = (struct probe){.fd = -1, .peer = -1};
    ck_ok(rota_watch(loop, fd, events, &probe_options, other, &other->watcher));
}

/* Closes the descriptor before its watcher, and leaves a copy in probe.fd. Returns the number. */
static int close_in_the_wrong_order(void)
{
    skip_on_libkqueue("a descriptor that is closed first leaves its number silent");
    open_probe(&probe, ROTA_READABLE);
    step_now();
    int number = probe.fd;
    probe.fd = dup(number);
    close(number);
    ck_ok(rota_watcher_close(probe.watcher));
    return number;
}

START_TEST(a_descriptor_closed_before_its_watcher_stays_quiet)
{
    open_probe(&bystander, ROTA_READABLE);
    bystander.then = take_byte;
    for (int round = 1; round <= 3; round++) {
        close_in_the_wrong_order();
        make_readable(&probe);
        expect_no_spin();
        ck_assert_int_eq(probe.calls, 0);
        make_readable(&bystander);
        RUN_UNTIL(bystander.calls == round);
        close_probe(&probe);
    }
    close_probe(&bystander);
}

START_TEST(its_number_can_be_watched_again_for_the_same_file)
{
    int number = close_in_the_wrong_order();
    ck_assert_int_eq(dup2(probe.fd, number), number);
    watch(&bystander, number, ROTA_READABLE);
    make_readable(&probe);
    RUN_UNTIL(bystander.calls);
    ck_ok(rota_watcher_close(bystander.watcher));
    close(number);
    expect_no_spin();
    close_probe(&probe);
}

START_TEST(the_next_file_on_its_number_gets_none_of_its_events)
{
    int number = close_in_the_wrong_order();
    open_probe(&bystander, ROTA_READABLE);
    ck_assert_int_eq(bystander.fd, number);
    make_readable(&probe);
    expect_no_spin();
    ck_assert_int_eq(bystander.calls, 0);
    make_readable(&bystander);
    RUN_UNTIL(bystander.calls);
    close_probe(&bystander);
    close_probe(&probe);
}

START_TEST(a_host_of_the_loop_still_hears_of_other_descriptors)
{
    struct pollfd host = {rota_loop_fd(loop), POLLIN, 0};
    open_probe(&bystander, ROTA_READABLE);
    close_in_the_wrong_order();
    make_readable(&probe);
    expect_no_spin();
    close_probe(&probe);
    while (rota_loop_timeout(loop) == 0)
        step_now();
    ck_assert_int_eq(poll(&host, 1, 0), 0);
    make_readable(&bystander);
    ck_assert_int_eq(poll(&host, 1, 10000), 1);
    RUN_UNTIL(bystander.calls);
    close_probe(&bystander);
}

static struct probe sharers[4];

static void rearrange_sharers(struct probe *first)
{
    first->then = NULL;
    ck_ok(rota_watcher_close(sharers[1].watcher));
    ck_ok(rota_watcher_set_events(sharers[2].watcher, 0));
    ck_ok(rota_watcher_set_events(first->watcher, ROTA_READABLE | ROTA_WRITABLE));
}

START_TEST(a_callback_can_change_the_other_watchers_of_its_descriptor)
{
    open_probe(&probe, 0);
    for (int i = 0; i < COUNT_OF(sharers); i++) {
        watch(&sharers[i], probe.fd, ROTA_READABLE);
        sharers[i].then = i ? NULL : rearrange_sharers;
    }
    make_readable(&probe);
    RUN_UNTIL(sharers[0].calls);
    ck_assert_int_eq(sharers[0].calls, 1);
    ck_assert_int_eq(sharers[1].calls + sharers[2].calls, 0);
    ck_assert_int_eq(sharers[3].calls, 1);
    free_loop();
    close_probe(&probe);
}

void add_tests(void)
{
    repeat_tests_after(listen_idly);
    add_test(a_descriptor_closed_before_its_watcher_stays_quiet);
    add_test(its_number_can_be_watched_again_for_the_same_file);
    add_test(the_next_file_on_its_number_gets_none_of_its_events);
    add_test(a_host_of_the_loop_still_hears_of_other_descriptors);
    add_test(a_callback_can_change_the_other_watchers_of_its_descriptor);
}
