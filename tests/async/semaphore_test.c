/* Semaphores. */
#include "tests/support/outcome.h"

static rota_semaphore semaphore;

static rota_promise acquire(void)
{
    return rota_semaphore_acquire(semaphore);
}

START_TEST(permits_are_numbered_and_the_latest_is_used_again)
{
    enum { COUNT = 100 };
    rota_value permits[COUNT], spare;
    ck_assert_int_eq(rota_semaphore_new(loop, 0, &semaphore), -EINVAL);
    ck_assert_int_eq(rota_semaphore_new(loop, SIZE_MAX, &semaphore), -EINVAL);
    ck_ok(rota_semaphore_new(loop, COUNT, &semaphore));
    for (int i = 0; i < COUNT; i++)
        ck_assert_int_eq(rota_semaphore_try_acquire(semaphore, &permits[i]), i);
    ck_assert_int_eq(rota_semaphore_try_acquire(semaphore, &spare), -EAGAIN);
    rota_value_free(&permits[7]);
    rota_value_free(&permits[3]);
    ck_result(acquire(), 3);
    ck_result(acquire(), 3);
    ck_assert_int_eq(step_now(), 0);
}
END_TEST

static rota_value note_under_lock(rota_loop *own, void *word)
{
    rota_value permit;
    if (rota_await(acquire(), &permit) < 0)
        return permit;
    note(word);
    rota_await(rota_sleep(own, rota_ms(1)), NULL);
    note(word);
    rota_value_free(&permit);
    ck_assert_int_eq(rota_semaphore_try_acquire(semaphore, &permit),
                     *(char *)word == 'd' ? 0 : -EAGAIN);
    return permit;
}

START_TEST(mutex_goes_to_its_waiters_in_order)
{
    ck_ok(rota_semaphore_new(loop, 1, &semaphore));
    rota_promise users[] = {
        rota_async(loop, note_under_lock, WORD("a")), rota_async(loop, note_under_lock, WORD("b")),
        rota_async(loop, note_under_lock, WORD("c")), rota_async(loop, note_under_lock, WORD("d"))};
    ck_ok(rota_promise_cancel(users[2]));
    ck_result(rota_all_settled(loop, users, 4), 4);
    ck_assert_str_eq(notes(), "a a b b d d");
    ck_result(acquire(), 0);
}
END_TEST

START_TEST(permit_that_nobody_hears_of_is_returned)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_ok(rota_semaphore_new(loop, 1, &semaphore));
    ck_ok(rota_promise_drop(acquire()));
    ck_result(rota_race(loop, (rota_promise[]){settled_with(9), acquire(), acquire()}, 3), 9);
    ck_result(rota_timeout(rota_all(loop, (rota_promise[]){acquire(), acquire()}, 2), rota_ms(1)),
              -ETIMEDOUT);
    ck_result(acquire(), 0);
}
END_TEST

START_TEST(freeing_cancels_the_waits_and_spares_the_permits)
{
    struct outcome waiter;
    ck_ok(rota_semaphore_new(loop, 1, &semaphore));
    rota_value permit = value_of(acquire());
    watch_outcome(acquire(), &waiter);
    if (_i) {
        free_loop();
    } else {
        ck_ok(rota_semaphore_free(semaphore));
        rota_value_free(&permit);
        ck_result(acquire(), -ESTALE);
    }
    ck_assert_int_eq(waiter.value.result, -ECANCELED);
}
END_TEST

static rota_value contend(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    int64_t result = 0;
    while (result >= 0)
        result = rota_await(acquire(), NULL);
    return rota_result(result);
}

START_TEST(endless_contention_lets_timers_fire)
{
    ck_ok(rota_semaphore_new(loop, 1, &semaphore));
    rota_promise rivals[] = {rota_async(loop, contend, NULL), rota_async(loop, contend, NULL)};
    ck_result(rota_timeout(rota_all(loop, rivals, 2), rota_ms(3)), -ETIMEDOUT);
    ck_result(acquire(), 0);
}
END_TEST

static rota_value take_briefly(rota_loop *own, void *hands_over)
{
    (void)own;
    return hands_over ? rota_result_of(acquire()) : rota_result(rota_await(acquire(), NULL));
}

static rota_value call_for_ever(rota_loop *own, void *arg)
{
    int64_t result = 0;
    while (result >= 0)
        result = rota_await(rota_async(own, take_briefly, arg), NULL);
    return rota_result(result);
}

START_TEST(caller_of_helpers_that_never_wait_can_be_stopped)
{
    ck_ok(rota_semaphore_new(loop, 1, &semaphore));
    ck_result(rota_timeout(rota_async(loop, call_for_ever, _i ? &_i : NULL), rota_ms(3)),
              -ETIMEDOUT);
    ck_result(acquire(), 0);
}
END_TEST

/* For the rest of the drain in which a cancelled function returns, the calls that wait are put off.
 */
static rota_value try_after_a_timeout(rota_loop *own, void *arg)
{
    rota_value permit, message = rota_result(2);
    rota_channel channel;
    ck_ok(rota_channel_new(own, 2, &channel));
    rota_await(rota_timeout(rota_async(own, call_for_ever, arg), rota_ms(1)), NULL);
    rota_promise first = acquire();
    ck_assert_int_ge(rota_semaphore_try_acquire(semaphore, &permit), 0);
    rota_promise_drop(rota_channel_send(channel, rota_result(1)));
    ck_ok(rota_channel_try_send(channel, &message));
    ck_assert_int_eq(rota_await(rota_channel_receive(channel), NULL), 1);
    rota_value_free(&permit);
    return rota_result(rota_await(first, NULL) >= 0);
}

START_TEST(a_try_is_not_refused_for_a_call_that_was_put_off)
{
    ck_ok(rota_semaphore_new(loop, 2, &semaphore));
    ck_result(rota_async(loop, try_after_a_timeout, NULL), 1);
}
END_TEST

void add_tests(void)
{
    add_test(permits_are_numbered_and_the_latest_is_used_again);
    add_test(mutex_goes_to_its_waiters_in_order);
    add_test(permit_that_nobody_hears_of_is_returned);
    add_loop_test(freeing_cancels_the_waits_and_spares_the_permits, 2);
    add_loop_test(caller_of_helpers_that_never_wait_can_be_stopped, 2);
    add_test(a_try_is_not_refused_for_a_call_that_was_put_off);
    add_test(endless_contention_lets_timers_fire);
}
