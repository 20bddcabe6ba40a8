/* Ownership, cancellation and limits of promises. Their order is the business of tests/ordering. */
#include "tests/support/outcome.h"

#include <errno.h>

enum { MILLION = 1000000 };

static int count;

static rota_value add_one(rota_loop *unused, rota_value value, void *arg)
{
    (void)unused, (void)arg;
    return rota_result(value.result + 1);
}

static rota_value sleep_an_hour(rota_loop *own, void *arg)
{
    (void)arg;
    int64_t result = rota_await(rota_sleep(own, rota_seconds(3600)), NULL);
    count += result == -ECANCELED;
    return rota_result(result);
}

static rota_value await_arg(rota_loop *unused, void *promise)
{
    (void)unused;
    rota_value value;
    count += rota_await(*(rota_promise *)promise, &value) == -ECANCELED;
    return value;
}

START_TEST(misuse_is_an_error)
{
    rota_resolver resolver;
    rota_promise promise = rota_promise_new(loop, &resolver);
    ck_assert_int_eq(rota_await(promise, NULL), -EPERM);
    rota_promise next = rota_then(promise, add_one, NULL, NULL);
    ck_assert_int_eq(rota_promise_drop(promise), -ESTALE);
    ck_assert_int_eq(rota_promise_cancel(promise), -ESTALE);
    ck_result(rota_then(promise, add_one, &count, count_call), -ESTALE);
    ck_result(rota_promise_dup(promise), -ESTALE);
    ck_assert_int_eq(rota_promise_reject(resolver, 0), -EINVAL);
    ck_ok(rota_promise_resolve(resolver, rota_result(4)));
    ck_assert_int_eq(rota_promise_resolve(resolver, counted_value(9, &count)), -ESTALE);
    ck_result(next, 5);
    ck_assert_int_eq(count, 2);
}
END_TEST

START_TEST(shared_value_is_destroyed_once_by_its_last_owner)
{
    rota_promise promise = rota_promise_of(loop, counted_value(7, &count));
    rota_value first = value_of(rota_promise_dup(promise));
    ck_result(promise, 7);
    ck_assert_int_eq(count, 0);
    rota_value_free(&first);
    rota_value_free(&first);
    ck_assert_int_eq(count, 1);
}
END_TEST

START_TEST(values_that_nobody_receives_are_destroyed)
{
    ck_ok(rota_promise_drop(rota_promise_of(loop, counted_value(1, &count))));
    rota_promise all[] = {rota_promise_of(loop, counted_value(1, &count)), settled_with(-EIO),
                          rota_promise_of(loop, counted_value(1, &count))};
    ck_result(rota_all(loop, all, 3), -EIO);
    ck_assert_int_eq(count, 3);
}
END_TEST

START_TEST(rejection_without_a_hook_ends_the_run)
{
    ck_ok(rota_promise_drop(rota_sleep(loop, rota_seconds(3600))));
    ck_ok(rota_promise_drop(rota_then(settled_with(-EIO), add_one, NULL, NULL)));
    ck_assert_int_eq(rota_loop_run(loop), -ROTA_EUNHANDLED);
}
END_TEST

START_TEST(cancellation_reaches_every_operation)
{
    rota_resolver resolver;
    rota_promise inputs[] = {rota_async(loop, sleep_an_hour, NULL),
                             rota_then(rota_promise_new(loop, &resolver), add_one, NULL, NULL)};
    ck_ok(rota_promise_on_cancel(resolver, count_call, &count));
    rota_promise all = rota_all(loop, inputs, 2);
    ck_ok(rota_promise_cancel(all));
    ck_ok(rota_loop_run(loop));
    ck_result(all, -ECANCELED);
    ck_assert_int_eq(count, 2);
    ck_assert_int_eq(rota_promise_resolve(resolver, rota_result(0)), -ESTALE);
}
END_TEST

START_TEST(cancellation_spares_what_another_branch_wants)
{
    rota_promise shared = rota_sleep(loop, rota_ms(1));
    rota_promise branch = rota_then(rota_promise_dup(shared), add_one, NULL, NULL);
    ck_ok(rota_promise_cancel(branch));
    ck_result(branch, -ECANCELED);
    ck_result(shared, 0);
}
END_TEST

static rota_value then_sleep(rota_loop *own, rota_value value, void *arg)
{
    (void)value;
    return rota_result_of(rota_async(own, sleep_an_hour, arg));
}

START_TEST(cancellation_between_steps_stops_the_next_operation)
{
    rota_promise chain = rota_then(settled_with(0), add_one, NULL, NULL);
    chain = rota_then(chain, then_sleep, NULL, NULL);
    ck_ok(rota_promise_cancel(chain));
    ck_result(chain, -ECANCELED);
}
END_TEST

START_TEST(timeout_cancels_its_operation_or_its_timer)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_result(rota_timeout(rota_async(loop, sleep_an_hour, NULL), rota_ms(20)), -ETIMEDOUT);
    ck_assert_int_eq(count, 1);
    ck_result(rota_timeout(rota_sleep(loop, rota_ms(5)), rota_seconds(60)), 0);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_lt(rota_now(loop).ns, rota_seconds(1).ns);
}
END_TEST

START_TEST(million_links_use_flat_stack)
{
    rota_resolver resolver;
    rota_promise chain = rota_promise_new(loop, &resolver);
    for (int i = 0; i < MILLION; i++)
        chain = rota_then(chain, add_one, NULL, NULL);
    ck_ok(_i ? rota_promise_cancel(chain) : rota_promise_resolve(resolver, rota_result(0)));
    ck_result(chain, _i ? -ECANCELED : MILLION);
}
END_TEST

static rota_value race_a_million_times(rota_loop *own, void *pending)
{
    int64_t sum = 0;
    size_t before = bytes_allocated();
    for (int i = 0; i < MILLION; i++) {
        REQUIRE(bytes_allocated() < before + 100000);
        rota_promise runners[] = {rota_promise_dup(*(rota_promise *)pending), settled_with(1)};
        sum += rota_await(rota_race(own, runners, 2), NULL);
    }
    return rota_result(sum);
}

START_TEST(million_awaited_races_use_flat_memory)
{
    rota_resolver resolver;
    rota_promise pending = rota_promise_new(loop, &resolver);
    ck_result(rota_async(loop, race_a_million_times, &pending), MILLION);
}
END_TEST

START_TEST(freeing_the_loop_unwinds_and_releases_everything)
{
    int released = 0;
    rota_resolver resolver;
    ck_ok(rota_async_start(loop, sleep_an_hour, NULL));
    rota_promise empty = rota_race(loop, NULL, 0);
    ck_ok(rota_async_start(loop, await_arg, &empty));
    rota_promise ring = rota_promise_new(loop, &resolver);
    ck_ok(rota_promise_resolve(resolver, rota_result_of(rota_async(loop, await_arg, &ring))));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);

    rota_promise held = rota_promise_of(loop, counted_value(0, &released));
    ck_assert_uint_ne(held.id, 0);
    ck_ok(rota_promise_drop(rota_then(settled_with(0), add_one, &released, count_call)));
    rota_promise pending = rota_promise_new(loop, &resolver);
    ck_ok(rota_promise_on_cancel(resolver, count_call, &released));
    ck_ok(rota_promise_drop(rota_then(pending, add_one, &released, count_call)));
    free_loop();
    ck_assert_int_eq(count, 3);
    ck_assert_int_eq(released, 4);
}
END_TEST

START_TEST(failed_allocation_is_a_rejection)
{
    for (size_t n = 1;; n++) {
        int released = 0;
        use_clock(ROTA_CLOCK_VIRTUAL);
        fail_allocation(n);
        rota_promise shared = rota_promise_of(loop, counted_value(1, &released));
        rota_promise copy = rota_promise_dup(shared);
        rota_promise inputs[] = {rota_async(loop, await_arg, &copy),
                                 rota_finally(shared, NULL, &released, count_call),
                                 rota_timeout(rota_yield(loop, ROTA_BACKGROUND), rota_seconds(1))};
        int64_t result = result_of(rota_all(loop, inputs, 3));
        bool failed = allocation_failed();
        fail_allocation(0);
        free_loop();
        ck_assert_int_eq(released, 2);
        ck_assert(result == 3 || (failed && result == -ENOMEM));
        if (!failed)
            break;
    }
}
END_TEST

void add_tests(void)
{
    add_test(misuse_is_an_error);
    add_test(shared_value_is_destroyed_once_by_its_last_owner);
    add_test(values_that_nobody_receives_are_destroyed);
    add_test(rejection_without_a_hook_ends_the_run);
    add_test(cancellation_reaches_every_operation);
    add_test(cancellation_spares_what_another_branch_wants);
    add_test(cancellation_between_steps_stops_the_next_operation);
    add_test(timeout_cancels_its_operation_or_its_timer);
    add_loop_test(million_links_use_flat_stack, 2);
    add_test(million_awaited_races_use_flat_memory);
    add_test(freeing_the_loop_unwinds_and_releases_everything);
    add_test(failed_allocation_is_a_rejection);
}
