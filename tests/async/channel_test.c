/* Channels within one loop. Each test runs on local ones, and again on shared ones. */
#include "tests/support/outcome.h"

static bool uses_shared;
static int freed;

static rota_channel new_channel(size_t capacity)
{
    rota_channel channel;
    if (!uses_shared) {
        ck_ok(rota_channel_new(loop, capacity, &channel));
        return channel;
    }
    rota_shared_channel *shared;
    ck_ok(rota_shared_channel_new(capacity, &shared));
    ck_ok(rota_channel_attach(loop, shared, &channel));
    rota_shared_channel_release(shared);
    return channel;
}

static rota_promise send_number(rota_channel channel, int64_t number)
{
    return rota_channel_send(channel, counted_value(number, &freed));
}

START_TEST(senders_wait_past_the_capacity_and_are_served_in_order)
{
    enum { COUNT = 9 };
    rota_channel channel = new_channel((size_t)_i);
    struct outcome sends[COUNT];
    for (int i = 0; i < COUNT; i++)
        watch_outcome(send_number(channel, i), &sends[i]);
    for (int taken = 0; taken < COUNT; taken++) {
        step_now();
        for (int i = 0; i < COUNT; i++)
            ck_assert_int_eq(sends[i].settled, i < taken + _i);
        ck_result(rota_channel_receive(channel), taken);
    }
    ck_assert_int_eq(freed, COUNT);
}
END_TEST

START_TEST(receivers_are_served_in_order_and_cannot_be_overtaken)
{
    rota_channel channel = new_channel(4);
    rota_promise receives[4];
    rota_value message;
    for (int i = 0; i < 4; i++)
        receives[i] = rota_channel_receive(channel);
    ck_ok(rota_promise_cancel(receives[1]));
    ck_ok(rota_promise_drop(receives[2]));
    ck_ok(rota_promise_drop(send_number(channel, 10)));
    ck_ok(rota_promise_drop(send_number(channel, -EIO)));
    ck_assert_int_eq(rota_channel_try_receive(channel, &message), -EAGAIN);
    rota_value all = value_of(
        rota_all_settled(loop, (rota_promise[]){receives[0], receives[1], receives[3]}, 3));
    ck_assert_int_eq(all.items[0].result, 10);
    ck_assert_int_eq(all.items[1].result, -ECANCELED);
    ck_assert_int_eq(all.items[2].result, -EIO);
    rota_value_free(&all);
    ck_assert_int_eq(freed, 2);
}
END_TEST

START_TEST(closing_fails_senders_and_leaves_the_messages)
{
    rota_channel channel = new_channel(1), empty = new_channel(1);
    rota_value message = counted_value(1, &freed);
    ck_ok(rota_channel_try_send(channel, &message));
    ck_assert(!message.destroy);
    message = counted_value(2, &freed);
    ck_assert_int_eq(rota_channel_try_send(channel, &message), -EAGAIN);
    rota_promise waiting = rota_channel_send(channel, message);
    rota_promise hopeless = rota_channel_receive(empty);
    ck_ok(rota_channel_close(channel));
    ck_ok(rota_channel_close(channel));
    ck_ok(rota_channel_close(empty));
    ck_result(waiting, -EPIPE);
    ck_result(send_number(channel, 3), -EPIPE);
    ck_assert_int_eq(freed, 2);
    ck_result(rota_channel_receive(channel), 1);
    ck_result(rota_channel_receive(channel), -ROTA_EEOF);
    ck_result(hopeless, -ROTA_EEOF);
    ck_assert_int_eq(rota_channel_try_receive(channel, &message), -ROTA_EEOF);
}
END_TEST

START_TEST(freeing_cancels_the_waits_and_frees_the_messages)
{
    rota_channel full = new_channel(1), empty = new_channel(0);
    struct outcome send, receive;
    ck_result(send_number(full, 1), 0);
    watch_outcome(send_number(full, 2), &send);
    watch_outcome(rota_channel_receive(empty), &receive);
    if (_i) {
        free_loop();
    } else {
        ck_ok(rota_channel_free(full));
        ck_ok(rota_channel_free(empty));
        ck_assert_int_eq(rota_channel_close(full), -ESTALE);
        ck_result(rota_channel_receive(full), -ESTALE);
        ck_ok(rota_loop_run(loop));
    }
    ck_assert_int_eq(send.value.result, -ECANCELED);
    ck_assert_int_eq(receive.value.result, -ECANCELED);
    ck_assert_int_eq(freed, 2);
}
END_TEST

START_TEST(send_that_is_stopped_sends_nothing_and_a_dropped_one_goes_on)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    rota_channel channel = new_channel(0);
    ck_result(rota_timeout(send_number(channel, 1), rota_ms(1)), -ETIMEDOUT);
    ck_result(rota_race(loop, (rota_promise[]){send_number(channel, 2), settled_with(9)}, 2), 9);
    ck_assert_int_eq(freed, 2);
    ck_ok(rota_promise_drop(send_number(channel, 3)));
    ck_result(rota_channel_receive(channel), 3);
}
END_TEST

enum { RACERS = 3, EACH = 200 };
static rota_channel racers[RACERS];

static rota_value feed_all(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    for (int i = 0; i < EACH; i++) {
        rota_promise sends[RACERS];
        for (int j = 0; j < RACERS; j++)
            sends[j] = send_number(racers[j], i * RACERS + j);
        REQUIRE(rota_await(rota_all(loop, sends, RACERS), NULL) == RACERS);
    }
    return rota_result(0);
}

START_TEST(racing_receives_lose_no_message_and_keep_the_order)
{
    int next[RACERS] = {0};
    for (int j = 0; j < RACERS; j++)
        racers[j] = new_channel((size_t)_i * (size_t)j);
    ck_ok(rota_async_start(loop, feed_all, NULL));
    for (int i = 0; i < RACERS * EACH; i++) {
        rota_promise receives[RACERS + 1];
        for (int j = 0; j <= RACERS; j++)
            receives[j] = rota_channel_receive(racers[(i + j) % RACERS]);
        int64_t number = result_of(rota_race(loop, receives, RACERS + 1));
        REQUIRE(number / RACERS == next[number % RACERS]++);
    }
    ck_assert_int_eq(freed, RACERS * EACH);
}
END_TEST

START_TEST(message_on_its_way_back_from_a_race_comes_before_the_end)
{
    rota_channel quit = new_channel(1), channel = new_channel(1);
    rota_promise first = rota_channel_receive(quit);
    rota_promise race = rota_race(loop, (rota_promise[]){first, rota_channel_receive(channel)}, 2);
    rota_promise drain = rota_channel_receive(channel);
    ck_ok(rota_promise_drop(send_number(quit, 9)));
    ck_ok(rota_promise_drop(send_number(channel, 1)));
    ck_ok(rota_channel_close(channel));
    ck_result(drain, 1);
    ck_result(race, 9);
}
END_TEST

static rota_value send_after_cancellation(rota_loop *own, void *gate)
{
    rota_await(*(rota_promise *)gate, NULL);
    ck_ok(rota_promise_drop(send_number(racers[0], 1)));
    ck_ok(rota_await(send_number(racers[0], 2), NULL));
    ck_assert(rota_async_is_cancelled(own));
    return rota_result(rota_await(rota_sleep(own, rota_seconds(9)), NULL));
}

START_TEST(cancellation_that_is_waiting_spares_sends_that_need_not)
{
    racers[0] = new_channel(2);
    rota_promise gate = settled_with(0);
    rota_promise work = rota_async(loop, send_after_cancellation, &gate);
    ck_ok(rota_promise_cancel(work));
    ck_result(work, -ECANCELED);
    ck_result(rota_channel_receive(racers[0]), 1);
    ck_result(rota_channel_receive(racers[0]), 2);
}
END_TEST

/* Only every third send is awaited. Stores how many have been made. */
static rota_value flood(rota_loop *own, void *count)
{
    (void)own;
    for (int64_t *sent = count;; ++*sent) {
        rota_promise send = rota_channel_send(racers[0], rota_result(*sent));
        if (*sent % 3)
            rota_promise_drop(send);
        else if (rota_await(send, NULL) < 0)
            return rota_result(-ECANCELED);
    }
}

START_TEST(sender_that_never_has_to_wait_can_be_stopped_and_its_burst_is_freed)
{
    use_clock(ROTA_CLOCK_MANUAL);
    int64_t sent = 0;
    racers[0] = new_channel(SIZE_MAX);
    rota_promise work = rota_async(loop, flood, &sent);
    ck_ok(rota_promise_cancel(work));
    ck_result(work, -ECANCELED);
    step_now();
    rota_value message;
    for (int64_t i = 0; i < sent; i++)
        REQUIRE(rota_channel_try_receive(racers[0], &message) == 0 && message.result == i);
    ck_assert_int_eq(rota_channel_try_receive(racers[0], &message), -EAGAIN);
    ck_assert_uint_lt(bytes_allocated(), (size_t)sent * sizeof message);
}
END_TEST

static rota_value chatter(rota_loop *own, void *sends)
{
    (void)own;
    int64_t result = 0;
    while (result >= 0)
        result = rota_await(sends ? rota_channel_send(racers[0], rota_result(1))
                                  : rota_channel_receive(racers[0]),
                            NULL);
    return rota_result(result);
}

START_TEST(endless_conversation_lets_timers_fire_and_can_be_stopped)
{
    racers[0] = new_channel((size_t)_i * 64);
    rota_promise sender = rota_async(loop, chatter, WORD("sends"));
    rota_promise receiver = rota_async(loop, chatter, NULL);
    ck_result(rota_timeout(sender, rota_ms(3)), -ETIMEDOUT);
    ck_ok(rota_channel_close(racers[0]));
    ck_result(receiver, -ROTA_EEOF);
}
END_TEST

static rota_value send_next(rota_loop *own, rota_value value, void *arg)
{
    (void)own, (void)arg;
    return rota_result_of(rota_channel_send(racers[0], value));
}

static rota_value chatter_in_handlers(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    int64_t result = 0;
    while (result >= 0)
        result = rota_await(rota_then(settled_with(1), send_next, NULL, NULL), NULL);
    return rota_result(result);
}

START_TEST(so_can_a_function_whose_handlers_do_the_talking)
{
    racers[0] = new_channel(SIZE_MAX);
    ck_result(rota_timeout(rota_async(loop, chatter_in_handlers, NULL), rota_ms(3)), -ETIMEDOUT);
}
END_TEST

static rota_value pass_messages(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    for (int i = 0; i < 1000; i++) {
        REQUIRE(rota_await(rota_channel_send(racers[0], rota_result(i)), NULL) == 0);
        REQUIRE(rota_await(rota_channel_receive(racers[0]), NULL) == i);
    }
    return rota_result(0);
}

START_TEST(steady_traffic_allocates_nothing)
{
    use_clock(ROTA_CLOCK_MANUAL);
    racers[0] = new_channel(SIZE_MAX);
    ck_result(rota_async(loop, pass_messages, NULL), 0);
    size_t before = allocations_made();
    ck_result(rota_async(loop, pass_messages, NULL), 0);
    ck_assert_uint_eq(allocations_made(), before);
}
END_TEST

START_TEST(only_a_wait_for_other_loops_keeps_the_loop_alive)
{
    rota_channel channel = new_channel(0);
    ck_assert_int_eq(step_now(), 0);
    rota_promise receive = rota_channel_receive(channel);
    ck_assert_int_eq(step_now(), uses_shared);
    ck_ok(rota_promise_drop(receive));
    ck_assert_int_eq(step_now(), 0);
}
END_TEST

static void use_shared(void)
{
    uses_shared = true;
}

static rota_value hand_on(rota_loop *own, rota_value message, void *arg)
{
    (void)own, (void)arg;
    return message;
}

/* One receive has been served, and the combination has yet to hear of that. */
START_TEST(combination_that_is_stopped_puts_its_message_back_before_a_handler_can_take_it)
{
    rota_promise (*const ways[])(rota_loop *, const rota_promise *, size_t) = {rota_race, rota_any,
                                                                               rota_all_settled};
    rota_channel empty = new_channel(1), served = new_channel(1);
    rota_promise receives[] = {rota_channel_receive(empty), rota_channel_receive(served)};
    rota_promise work = rota_then(ways[_i](loop, receives, 2), hand_on, NULL, NULL);
    work = rota_cancel_on(work, settled_with(0));
    ck_ok(rota_channel_try_send(served, &(rota_value){7}));
    ck_result(work, -ECANCELED);
    rota_value message;
    ck_ok(rota_channel_try_receive(served, &message));
    ck_assert_int_eq(message.result, 7);
}
END_TEST

void add_tests(void)
{
    add_loop_test(combination_that_is_stopped_puts_its_message_back_before_a_handler_can_take_it,
                  3);
    repeat_tests_after(use_shared);
    add_loop_test(senders_wait_past_the_capacity_and_are_served_in_order, 4);
    add_test(receivers_are_served_in_order_and_cannot_be_overtaken);
    add_test(closing_fails_senders_and_leaves_the_messages);
    add_loop_test(freeing_cancels_the_waits_and_frees_the_messages, 2);
    add_test(send_that_is_stopped_sends_nothing_and_a_dropped_one_goes_on);
    add_loop_test(racing_receives_lose_no_message_and_keep_the_order, 3);
    add_test(message_on_its_way_back_from_a_race_comes_before_the_end);
    add_test(cancellation_that_is_waiting_spares_sends_that_need_not);
    add_test(sender_that_never_has_to_wait_can_be_stopped_and_its_burst_is_freed);
    add_loop_test(endless_conversation_lets_timers_fire_and_can_be_stopped, 2);
    add_test(so_can_a_function_whose_handlers_do_the_talking);
    add_test(steady_traffic_allocates_nothing);
    add_test(only_a_wait_for_other_loops_keeps_the_loop_alive);
}
