/* A failure on a worker's or a group's loop reaches the parent, with the function that failed. */
#include "tests/support/core.h"
#include "tests/support/threads.h"

enum { LOOPS = 3 };

static rota_value lose_disk(rota_loop *own, void *unused)
{
    (void)unused;
    rota_await(rota_sleep(own, rota_ms(1)), NULL);
    return rota_result(-EIO);
}

static rota_value lose_network(rota_loop *own, void *unused)
{
    (void)own, (void)unused;
    return rota_result(-ENETDOWN);
}

static void expect_culprit(int error, rota_async_fn *function)
{
    rota_culprit culprit;
    ck_assert_int_eq(rota_unhandled_culprit(&culprit), error);
    ck_assert(culprit.function == (void (*)(void))function);
}

static int fail_on_second_loop(rota_loop *own, unsigned index, void **arg)
{
    *arg = WORD(index == 1 ? "disk" : index == 2 ? "network" : "none");
    return index == 1 ? rota_async_start(own, lose_disk, NULL) : 0;
}

static int start_group_and_wait(rota_loop *own, void *options)
{
    ck_ok(rota_group_start(own, options, NULL, NULL));
    rota_await(rota_sleep(own, rota_forever()), NULL);
    return 0;
}

START_TEST(a_groups_failure_that_no_callback_hears_is_returned_by_main)
{
    rota_group_options options = {.on_start = fail_on_second_loop, .loops = LOOPS};
    ck_assert_int_eq(rota_main(NULL, start_group_and_wait, &options), -ROTA_EUNHANDLED);
    expect_culprit(-EIO, lose_disk);
}
END_TEST

static void fail_again(rota_loop *own, void *word)
{
    if (strcmp(word, "network") == 0)
        ck_ok(rota_async_start(own, lose_network, NULL));
}

static void check_loop(rota_loop *parent, int status, void *word)
{
    (void)parent;
    if (strcmp(word, "none") == 0) {
        ck_ok(status);
        return;
    }
    ck_assert_int_eq(status, -ROTA_EUNHANDLED);
    bool is_first = strcmp(word, "disk") == 0;
    expect_culprit(is_first ? -EIO : -ENETDOWN, is_first ? lose_disk : lose_network);
    note(word);
}

static void check_first_failure(rota_loop *parent, int status, void *unused)
{
    (void)parent, (void)unused;
    ck_assert_int_eq(status, -ROTA_EUNHANDLED);
    expect_culprit(-EIO, lose_disk);
    note("closed");
}

/* The third loop fails too, during the shutdown. */
START_TEST(each_callback_is_told_of_its_own_failure_and_the_run_goes_on)
{
    rota_group_options options = {.on_start = fail_on_second_loop,
                                  .on_shutdown = fail_again,
                                  .on_loop_close = _i == 0 ? NULL : check_loop,
                                  .on_close = _i == 1 ? NULL : check_first_failure,
                                  .loops = LOOPS};
    ck_ok(rota_group_start(loop, &options, NULL, NULL));
    ck_ok(rota_loop_run(loop));
    const char *const expected[] = {"closed", "disk network", "disk network closed"};
    ck_assert_str_eq(notes(), expected[_i]);
}
END_TEST

static int refuse_to_start(rota_loop *own, unsigned index, void **arg)
{
    (void)own;
    *arg = WORD("none");
    return index == 1 ? -EACCES : 0;
}

START_TEST(on_loop_close_does_not_hear_of_a_loop_that_never_started)
{
    rota_group_options options = {
        .on_start = refuse_to_start, .on_loop_close = check_loop, .loops = LOOPS};
    ck_assert_int_eq(rota_main(NULL, start_group_and_wait, &options), -EACCES);
}
END_TEST

static int stay_alive(rota_loop *own, unsigned index, void **arg)
{
    (void)index, (void)arg;
    return rota_timer_start(own, rota_forever(), must_not_run, NULL, NULL);
}

START_TEST(an_abort_or_a_deadline_is_no_failure)
{
    rota_group group;
    rota_worker worker;
    rota_group_options options = {
        .on_start = stay_alive, .loops = LOOPS, .shutdown_timeout = rota_ms(1)};
    ck_ok(rota_group_start(loop, &options, NULL, &group));
    ck_ok(rota_worker_start(loop, &(rota_worker_options){0}, NULL, &worker));
    ck_ok(_i ? rota_group_abort(group) : rota_group_shutdown(group));
    ck_ok(rota_worker_abort(worker));
    ck_ok(rota_loop_run(loop));
}
END_TEST

static int start_failing(rota_worker self, void *unused)
{
    (void)unused;
    return rota_async_start(self.loop, lose_disk, NULL);
}

START_TEST(a_workers_failure_goes_to_on_close_or_else_ends_the_run)
{
    rota_worker_options options = {.on_start = start_failing,
                                   .on_close = _i ? check_first_failure : NULL};
    ck_ok(rota_worker_start(loop, &options, NULL, NULL));
    ck_assert_int_eq(rota_loop_run(loop), _i ? 0 : -ROTA_EUNHANDLED);
    ck_assert_str_eq(notes(), _i ? "closed" : "");
    expect_culprit(-EIO, lose_disk);
}
END_TEST

static int start_inner_worker(rota_loop *own, unsigned index, void **arg)
{
    (void)arg;
    rota_worker_options options = {.on_start = start_failing};
    return index == 0 ? rota_worker_start(own, &options, NULL, NULL) : 0;
}

START_TEST(a_failure_climbs_through_every_parent)
{
    rota_group_options options = {.on_start = start_inner_worker, .loops = LOOPS};
    ck_assert_int_eq(rota_main(NULL, start_group_and_wait, &options), -ROTA_EUNHANDLED);
    expect_culprit(-EIO, lose_disk);
}
END_TEST

void add_tests(void)
{
    add_test(a_groups_failure_that_no_callback_hears_is_returned_by_main);
    add_loop_test(each_callback_is_told_of_its_own_failure_and_the_run_goes_on, 3);
    add_test(on_loop_close_does_not_hear_of_a_loop_that_never_started);
    add_loop_test(an_abort_or_a_deadline_is_no_failure, 2);
    add_loop_test(a_workers_failure_goes_to_on_close_or_else_ends_the_run, 2);
    add_test(a_failure_climbs_through_every_parent);
}
