#include "tests/support/core.h"
#include "tests/support/threads.h"

#include <stdlib.h>

static rota_worker worker;
static atomic_int messages;
static atomic_int freed;
static int replies;
static int closes;
static int close_status;

static int send_number(rota_worker to, int value)
{
    int *message = malloc(sizeof *message);
    if (!message)
        return -ENOMEM;
    *message = value;
    int error = rota_worker_send(to, message);
    if (error)
        free(message);
    return error;
}

static void free_message(void *message, void *arg)
{
    (void)arg;
    free(message);
    freed++;
}

static void reply_doubled(rota_worker self, void *message, void *arg)
{
    *(int *)message *= 2;
    if (rota_worker_send(self, message) < 0)
        free_message(message, arg);
    messages++;
}

static void check_reply(rota_worker from, void *message, void *arg)
{
    (void)arg;
    if (from.loop != loop || from.id != worker.id || *(int *)message != 2 * replies++)
        ck_abort_msg("reply %d is wrong", replies);
    free(message);
}

static void record_close(rota_loop *unused, int status, void *arg)
{
    (void)unused;
    (void)arg;
    close_status = status;
    closes++;
}

static int try_start(rota_worker_options options)
{
    options.on_message = options.on_message ? options.on_message : reply_doubled;
    options.on_reply = check_reply;
    options.on_close = record_close;
    options.free_message = free_message;
    options.loop.allocator = counting_allocator;
    return rota_worker_start(loop, &options, NULL, &worker);
}

static void send_numbers(int count)
{
    for (int i = 0; i < count; i++) {
        if (send_number(worker, i) != 0)
            ck_abort_msg("message %d was refused", i);
    }
}

static void assert_closes_with(int status)
{
    if (loop)
        ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(closes, 1);
    ck_assert_int_eq(close_status, status);
}

START_TEST(messages_go_both_ways_in_order_even_after_a_shutdown)
{
    ck_ok(try_start((rota_worker_options){0}));
    send_numbers(20000);
    ck_ok(rota_worker_shutdown(worker));
    ck_assert_int_eq(send_number(worker, 0), -EPIPE);
    assert_closes_with(0);
    ck_assert_int_eq(replies, 20000);
    ck_assert_int_eq(freed, 0);
    ck_assert_int_eq(send_number(worker, 0), -ESTALE);
}
END_TEST

static void send_farewell(rota_loop *unused, void *self)
{
    (void)unused;
    send_number(*(rota_worker *)self, 0);
}

static void start_last_timer(rota_worker self, void *arg)
{
    (void)arg;
    static rota_worker kept;
    kept = self;
    rota_timer_start(self.loop, rota_ms(10), send_farewell, &kept, NULL);
}

START_TEST(a_shutdown_waits_for_what_keeps_the_workers_loop_alive)
{
    ck_ok(try_start((rota_worker_options){.on_shutdown = start_last_timer}));
    ck_ok(rota_worker_shutdown(worker));
    assert_closes_with(0);
    ck_assert_int_eq(replies, 1);
}
END_TEST

static int check_thread(rota_worker self, void *arg)
{
    (void)arg;
    rota_worker_shutdown(self);
    return self.loop != loop && signals_are_blocked() ? 0 : -EINVAL;
}

START_TEST(a_worker_has_its_own_loop_and_no_signals_and_may_end_itself)
{
    ck_ok(try_start((rota_worker_options){.on_start = check_thread}));
    assert_closes_with(0);
}
END_TEST

static atomic_bool gate_open;

static int fail_at_gate(rota_worker self, void *arg)
{
    (void)self;
    (void)arg;
    WAIT_UNTIL(gate_open);
    return -ENOENT;
}

START_TEST(a_failed_start_is_reported_and_frees_the_messages)
{
    ck_ok(try_start((rota_worker_options){.on_start = fail_at_gate}));
    send_numbers(5);
    gate_open = true;
    assert_closes_with(-ENOENT);
    ck_assert_int_eq(messages, 0);
    ck_assert_int_eq(freed, 5);
}
END_TEST

static void do_nothing(rota_loop *unused, void *arg)
{
    (void)unused;
    (void)arg;
}

static int stay_alive(rota_worker self, void *arg)
{
    return rota_timer_repeat(self.loop, rota_seconds(3600), do_nothing, arg, NULL);
}

START_TEST(every_message_is_delivered_or_freed_when_a_worker_is_cut_short)
{
    bool by_freeing_the_loop = _i;
    ck_ok(try_start((rota_worker_options){.on_start = stay_alive}));
    send_numbers(20000);
    RUN_UNTIL(replies > 0);
    int delivered = replies;
    if (by_freeing_the_loop)
        free_loop();
    else
        ck_ok(rota_worker_abort(worker));
    assert_closes_with(-ECANCELED);
    ck_assert_int_eq(replies, delivered);
    ck_assert_int_eq(replies + freed, 20000);
}
END_TEST

START_TEST(a_shutdown_that_never_ends_can_be_aborted)
{
    ck_ok(try_start((rota_worker_options){.on_start = stay_alive}));
    ck_ok(rota_worker_shutdown(worker));
    run_for_ms(20);
    ck_assert_int_eq(closes, 0);
    ck_ok(rota_worker_abort(worker));
    assert_closes_with(-ECANCELED);
}
END_TEST

static void free_own_loop(rota_worker self, void *message, void *arg)
{
    free_message(message, arg);
    rota_loop_free(self.loop);
}

START_TEST(a_worker_that_frees_its_own_loop_just_ends)
{
    ck_ok(try_start((rota_worker_options){.on_message = free_own_loop}));
    send_numbers(1);
    assert_closes_with(0);
}
END_TEST

START_TEST(an_unreferenced_worker_lets_the_parent_return)
{
    ck_ok(try_start((rota_worker_options){0}));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(1)), 1);
    ck_ok(rota_worker_unref(worker));
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_worker_ref(worker));
    ck_ok(rota_worker_shutdown(worker));
    assert_closes_with(0);
}
END_TEST

static void worker_is_cancelled(void)
{
    REQUIRE(send_number(worker, 0) == -ECHILD);
    free_loop();
    REQUIRE(closes == 1 && close_status == -ECANCELED);
}

START_TEST(a_forked_child_leaves_the_parents_worker_alone)
{
    ck_ok(try_start((rota_worker_options){0}));
    send_numbers(1);
    WAIT_UNTIL(messages == 1);
    let_threads_rest();
    run_in_child(worker_is_cancelled);
    ck_ok(send_number(worker, 1));
    ck_ok(rota_worker_shutdown(worker));
    assert_closes_with(0);
    ck_assert_int_eq(replies, 2);
}
END_TEST

START_TEST(bad_options_are_refused)
{
    ck_assert_int_eq(rota_worker_start(loop, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(try_start((rota_worker_options){.reserved = {1}}), -ENOTSUP);
    ck_assert_int_eq(try_start((rota_worker_options){.loop.backend = "none"}), -ROTA_EBACKEND);
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 0);
    ck_assert_int_eq(closes, 0);
}
END_TEST

START_TEST(any_allocation_may_fail)
{
    for (size_t n = 1;; n++) {
        remake_loop((rota_loop_options){0});
        fail_allocation(n);
        int error = try_start((rota_worker_options){0});
        fail_allocation(0);
        if (!error)
            break;
        ck_assert_int_eq(error, -ENOMEM);
        ck_ok(rota_loop_run(loop));
    }
    free_loop();
    ck_assert_int_eq(closes, 1);
}
END_TEST

void add_tests(void)
{
    add_test(messages_go_both_ways_in_order_even_after_a_shutdown);
    add_test(a_shutdown_waits_for_what_keeps_the_workers_loop_alive);
    add_test(a_worker_has_its_own_loop_and_no_signals_and_may_end_itself);
    add_test(a_failed_start_is_reported_and_frees_the_messages);
    add_loop_test(every_message_is_delivered_or_freed_when_a_worker_is_cut_short, 2);
    add_test(a_shutdown_that_never_ends_can_be_aborted);
    add_test(a_worker_that_frees_its_own_loop_just_ends);
    add_test(an_unreferenced_worker_lets_the_parent_return);
    add_test(a_forked_child_leaves_the_parents_worker_alone);
    add_plain_test(bad_options_are_refused);
    add_test(any_allocation_may_fail);
}
