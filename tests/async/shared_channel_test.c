/* Channels between the loops of several threads. */
#include "tests/support/outcome.h"
#include "tests/support/sockets.h"

#include <pthread.h>
#include <stdatomic.h>

enum { SENDERS = 2, RECEIVERS = 2, EACH = 3000 };

static rota_shared_channel *shared;
static atomic_int senders_left = SENDERS;
static atomic_int times_heard[SENDERS * EACH];

static void *run_thread(void *fn)
{
    REQUIRE(rota_main(NULL, *(rota_main_fn **)fn, NULL) == 0);
    return NULL;
}

/* Some waits are stopped just as the other side serves them. */
static rota_promise impatient(rota_loop *own, rota_promise wait, int attempt)
{
    return attempt % 3 ? wait : rota_cancel_on(wait, rota_yield(own, ROTA_USER_VISIBLE));
}

static int send_all(rota_loop *own, void *arg)
{
    static atomic_int next_sender;
    int first = next_sender++ * EACH;
    rota_channel channel;
    REQUIRE(rota_channel_attach(own, shared, &channel) == 0 && !arg);
    for (int sent = 0, attempt = 0; sent < EACH; attempt++) {
        rota_promise send = rota_channel_send(channel, rota_result(first + sent));
        sent += rota_await(impatient(own, send, attempt), NULL) == 0;
    }
    return --senders_left == 0 ? rota_channel_close(channel) : 0;
}

static int receive_all(rota_loop *own, void *arg)
{
    rota_channel channel;
    REQUIRE(rota_channel_attach(own, shared, &channel) == 0 && !arg);
    for (int attempt = 0;; attempt++) {
        int64_t number = rota_await(impatient(own, rota_channel_receive(channel), attempt), NULL);
        if (number >= 0)
            times_heard[number]++;
        else if (number != -ECANCELED)
            return number == -ROTA_EEOF ? 0 : (int)number;
    }
}

START_TEST(every_message_is_heard_once_whatever_is_cancelled)
{
    static rota_main_fn *roles[] = {send_all, receive_all};
    pthread_t threads[SENDERS + RECEIVERS];
    ck_ok(rota_shared_channel_new(_i < 2 ? (size_t)_i : 8, &shared));
    for (int i = 0; i < COUNT_OF(threads); i++)
        ck_ok(pthread_create(&threads[i], NULL, run_thread, &roles[i % 2]));
    for (int i = 0; i < COUNT_OF(threads); i++)
        ck_ok(pthread_join(threads[i], NULL));
    rota_shared_channel_release(shared);
    for (int i = 0; i < SENDERS * EACH; i++)
        REQUIRE(times_heard[i] == 1);
}
END_TEST

static rota_channel attach(rota_loop *to)
{
    rota_channel channel;
    ck_ok(rota_channel_attach(to, shared, &channel));
    return channel;
}

START_TEST(waiters_of_all_loops_are_served_in_order_and_leave_with_their_loop)
{
    rota_loop *other;
    ck_ok(rota_loop_new(NULL, &other));
    ck_ok(rota_shared_channel_new(0, &shared));
    rota_channel here = attach(loop), there = attach(other);
    rota_shared_channel_release(shared);
    struct outcome first, third;
    watch_outcome(rota_channel_receive(there), &first);
    rota_promise second = rota_channel_receive(here);
    watch_outcome(rota_channel_receive(there), &third);
    rota_promise fourth = rota_channel_receive(here);
    ck_result(rota_channel_send(here, rota_result(1)), 0);
    rota_loop_free(other);
    ck_result(rota_channel_send(here, rota_result(2)), 0);
    ck_assert_int_eq(first.value.result, -ECANCELED);
    ck_assert_int_eq(third.value.result, -ECANCELED);
    ck_result(second, 1);
    ck_result(fourth, 2);
}
END_TEST

START_TEST(messages_that_a_freed_loop_had_not_heard_go_back_in_order)
{
    ck_ok(rota_shared_channel_new(9, &shared));
    rota_channel channel = attach(loop);
    for (int i = 0; i < 3; i++)
        ck_result(rota_channel_send(channel, rota_result(i)), 0);
    rota_promise receives[4];
    for (int i = 0; i < 4; i++)
        receives[i] = rota_channel_receive(channel);
    struct outcome all;
    watch_outcome(rota_all(loop, receives, 4), &all);
    if (_i)
        step_now();
    remake_loop((rota_loop_options){0});
    ck_assert_int_eq(all.value.result, -ECANCELED);
    channel = attach(loop);
    for (int i = 0; i < 3; i++)
        ck_result(rota_channel_receive(channel), i);
    rota_shared_channel_release(shared);
}
END_TEST

static rota_channel sender;
static rota_resolver triggers[2];

static rota_value send_under_a_limit(rota_loop *own, void *result)
{
    rota_promise send = rota_channel_send(sender, rota_result(1));
    *(int64_t *)result = rota_await(rota_cancel_on(send, rota_promise_new(own, triggers)), NULL);
    return rota_result(0);
}

START_TEST(send_that_another_loop_has_received_is_not_called_cancelled)
{
    rota_loop *other;
    rota_value message;
    int64_t result = 1;
    ck_ok(rota_loop_new(NULL, &other));
    ck_ok(rota_shared_channel_new(0, &shared));
    sender = attach(loop);
    rota_promise work = rota_async(loop, send_under_a_limit, &result);
    work = rota_cancel_on(work, rota_promise_new(loop, &triggers[1]));
    ck_ok(rota_channel_try_receive(attach(other), &message));
    ck_ok(rota_promise_resolve(triggers[_i], rota_result(0)));
    ck_ok(rota_promise_resolve(triggers[!_i], rota_result(0)));
    ck_result(work, 0);
    ck_ok(result);
    rota_loop_free(other);
    rota_shared_channel_release(shared);
}
END_TEST

static rota_value pass_along(rota_loop *own, rota_value value, void *arg)
{
    (void)own, (void)arg;
    return value;
}

START_TEST(wait_that_another_loop_has_served_is_not_called_cancelled_behind_a_handler)
{
    rota_loop *other;
    rota_value message = rota_result(7);
    ck_ok(rota_loop_new(NULL, &other));
    ck_ok(rota_shared_channel_new(0, &shared));
    rota_channel here = attach(loop), there = attach(other);
    rota_promise wait = _i ? rota_channel_send(here, message) : rota_channel_receive(here);
    wait = rota_cancel_on(rota_then(wait, pass_along, NULL, NULL), settled_with(0));
    ck_ok((_i ? rota_channel_try_receive : rota_channel_try_send)(there, &message));
    ck_result(wait, _i ? 0 : 7);
    rota_loop_free(other);
    rota_shared_channel_release(shared);
}
END_TEST

START_TEST(bytes_outlive_their_loop_and_its_other_values_are_refused)
{
    size_t size = _i ? 20000 : 10;
    int fds[2];
    rota_stream stream;
    rota_semaphore semaphore;
    ck_ok(rota_shared_channel_new(9, &shared));
    rota_channel channel = attach(loop);
    connected_pair(OVER_UNIX, fds);
    ck_ok(rota_stream_adopt(loop, fds[0], NULL, NULL, &stream));
    for (int i = 0; i < 3; i++) {
        rota_promise read = rota_stream_read_exactly(stream, size);
        peer_send_pattern(fds[1], 0, size);
        ck_result(rota_channel_send(channel, value_of(read)), 0);
    }
    ck_ok(rota_semaphore_new(loop, 1, &semaphore));
    ck_result(rota_channel_send(channel, value_of(rota_semaphore_acquire(semaphore))), -EXDEV);
    ck_result(rota_channel_send(channel, value_of(rota_all(loop, NULL, 0))), -EXDEV);
    remake_loop((rota_loop_options){0});
    rota_value bytes = value_of(rota_channel_receive(attach(loop)));
    ck_assert_int_eq(bytes.result, (int64_t)size);
    check_pattern(bytes.data, 0, size);
    rota_value_free(&bytes);
    rota_shared_channel_release(shared);
    close(fds[1]);
}
END_TEST

/* The other loop serves the receive before this one has heard of that. */
static rota_value lose_a_served_receive(rota_loop *own, void *other)
{
    rota_channel here = attach(own), there = attach(other);
    rota_promise racers[] = {rota_timeout(rota_channel_receive(here), rota_seconds(100)),
                             settled_with(9)};
    rota_promise race = rota_race(own, racers, 2);
    for (int i = 1; i <= 2; i++)
        ck_ok(rota_channel_try_send(there, &(rota_value){i}));
    ck_assert_int_eq(rota_await(race, NULL), 9);
    rota_value next;
    ck_ok(rota_channel_try_receive(here, &next));
    return next;
}

START_TEST(message_of_a_nested_loser_goes_back_before_the_winner_runs)
{
    rota_loop *other;
    ck_ok(rota_loop_new(NULL, &other));
    ck_ok(rota_shared_channel_new(9, &shared));
    ck_result(rota_async(loop, lose_a_served_receive, other), 1);
    rota_loop_free(other);
    rota_shared_channel_release(shared);
}
END_TEST

static rota_value close_when_cancelled(rota_loop *own, void *arg)
{
    (void)arg;
    ck_assert_int_eq(rota_await(rota_sleep(own, rota_forever()), NULL), -ECANCELED);
    ck_ok(rota_channel_close(sender));
    return rota_result(0);
}

static void close_with_stream(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)status, (void)unsent, (void)arg;
    ck_ok(rota_channel_close(sender));
}

START_TEST(producer_can_close_while_its_loop_is_being_freed)
{
    rota_loop *other;
    int fds[2];
    ck_ok(rota_loop_new(NULL, &other));
    ck_ok(rota_shared_channel_new(9, &shared));
    sender = attach(other);
    connected_pair(OVER_UNIX, fds);
    rota_stream_options options = {.on_close = _i ? close_with_stream : NULL};
    ck_ok(rota_stream_adopt(other, fds[0], &options, NULL, NULL));
    if (!_i)
        ck_ok(rota_async_start(other, close_when_cancelled, NULL));
    rota_promise receive = rota_channel_receive(attach(loop));
    rota_loop_free(other);
    ck_result(receive, -ROTA_EEOF);
    rota_shared_channel_release(shared);
    close(fds[1]);
}
END_TEST

static int errors_destroyed;

static void count_destroyed_error(rota_value *value)
{
    (void)value;
    errors_destroyed++;
}

static rota_value fail_at_once(rota_loop *own, void *arg)
{
    (void)own;
    return (rota_value){-ENOENT, .data = arg, .destroy = count_destroyed_error};
}

static rota_value forward_an_early_error(rota_loop *own, void *arg)
{
    rota_value error;
    rota_channel channel = attach(own);
    ck_assert_int_eq(rota_await(rota_async(own, fail_at_once, arg), &error), -ENOENT);
    ck_ok(rota_channel_try_send(channel, &error));

    /* The receive is rejected a step before the race listens to it, and loses. */
    rota_promise receive = rota_timeout(rota_channel_receive(channel), rota_seconds(100));
    for (int i = 0; i < 3; i++)
        rota_await(settled_with(0), NULL);
    ck_ok(rota_await(rota_race(own, (rota_promise[]){settled_with(0), receive}, 2), NULL));
    ck_assert_int_eq(rota_await(rota_channel_receive(channel), &error), -ENOENT);
    ck_assert_ptr_eq(error.data, arg);
    ck_assert_int_eq(errors_destroyed, 0);
    rota_value_free(&error);
    return rota_result(errors_destroyed);
}

START_TEST(error_that_comes_before_its_listener_has_one_owner)
{
    ck_ok(rota_shared_channel_new(1, &shared));
    ck_result(rota_async(loop, forward_an_early_error, &errors_destroyed), 1);
    rota_shared_channel_release(shared);
}
END_TEST

void add_tests(void)
{
    add_test(error_that_comes_before_its_listener_has_one_owner);
    add_test(message_of_a_nested_loser_goes_back_before_the_winner_runs);
    add_loop_test(producer_can_close_while_its_loop_is_being_freed, 2);
    add_loop_test(every_message_is_heard_once_whatever_is_cancelled, 3);
    add_test(waiters_of_all_loops_are_served_in_order_and_leave_with_their_loop);
    add_loop_test(messages_that_a_freed_loop_had_not_heard_go_back_in_order, 2);
    add_loop_test(send_that_another_loop_has_received_is_not_called_cancelled, 2);
    add_loop_test(wait_that_another_loop_has_served_is_not_called_cancelled_behind_a_handler, 2);
    add_loop_test(bytes_outlive_their_loop_and_its_other_values_are_refused, 2);
}
