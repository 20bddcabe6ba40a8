/* Promises. */
#include "countdown.h"

#include <errno.h>

static rota_value count_step(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop, (void)arg;
    micro_remaining--;
    return (rota_value){.result = value.result + 1};
}

static void build_chain(rota_loop *loop, int64_t size)
{
    rota_promise promise = micro_fulfilled(loop);
    while (size--)
        promise = rota_then(promise, count_step, NULL, NULL);
    rota_promise_drop(promise);
}

static void chains(struct micro *run)
{
    micro_in_batches(run, build_chain);
}

static struct {
    rota_promise tail;
    int64_t to_add;
} growing;

static rota_value extend(rota_loop *loop, rota_value value, void *arg)
{
    if (--growing.to_add > 0)
        growing.tail = rota_then(growing.tail, extend, arg, NULL);
    else
        rota_promise_drop(growing.tail);
    return count_step(loop, value, arg);
}

static void start_growing(rota_loop *loop, int64_t size)
{
    growing.to_add = size;
    growing.tail = rota_then(micro_fulfilled(loop), extend, NULL, NULL);
}

static void growing_chains(struct micro *run)
{
    micro_in_batches(run, start_growing);
}

/* Each handler returns the promise of the next, so all of them wait for the last. */
static rota_value recurse(rota_loop *loop, rota_value value, void *depth)
{
    intptr_t deeper = (intptr_t)depth - 1;
    value = count_step(loop, value, NULL);
    return deeper ? rota_result_of(rota_then(micro_fulfilled(loop), recurse, (void *)deeper, NULL))
                  : value;
}

static void start_recursing(rota_loop *loop, int64_t size)
{
    rota_promise_drop(rota_then(micro_fulfilled(loop), recurse, (void *)(intptr_t)size, NULL));
}

static void nested_chains(struct micro *run)
{
    micro_in_batches(run, start_recursing);
}

static rota_value chain_another(rota_loop *loop, rota_value value, void *arg)
{
    (void)value;
    if (--micro_remaining > 0)
        rota_promise_drop(rota_then(micro_fulfilled(loop), chain_another, arg, NULL));
    return (rota_value){0};
}

static void one_by_one(struct micro *run)
{
    micro_remaining = run->iterations + 1;
    micro_start(run);
    chain_another(run->loop, (rota_value){0}, NULL);
    micro_run_to_end(run);
    micro_stop(run);
    MICRO_CHECK(micro_remaining == 0);
}

enum { MOST_INPUTS = 1000 };

typedef rota_promise combinator(rota_loop *loop, const rota_promise *promises, size_t count);

static combinator *combine;

static rota_value count_inputs(rota_loop *loop, rota_value value, void *count)
{
    (void)loop;
    micro_remaining -= (intptr_t)count;
    rota_value_free(&value);
    return value;
}

static void build_combination(rota_loop *loop, int64_t size)
{
    static rota_promise inputs[MOST_INPUTS];
    for (int64_t i = 0; i < size; i++)
        inputs[i] = micro_fulfilled(loop);
    rota_promise_drop(
        rota_then(combine(loop, inputs, (size_t)size), count_inputs, (void *)(intptr_t)size, NULL));
}

static void time_combinator(struct micro *run, combinator *which)
{
    combine = which;
    micro_in_batches(run, build_combination);
}

static void all(struct micro *run)
{
    time_combinator(run, rota_all);
}

static void all_settled(struct micro *run)
{
    time_combinator(run, rota_all_settled);
}

static void any(struct micro *run)
{
    time_combinator(run, rota_any);
}

static void race(struct micro *run)
{
    time_combinator(run, rota_race);
}

static rota_promise never;

static void race_never(rota_loop *loop, int64_t size)
{
    while (size--) {
        rota_promise runners[] = {rota_promise_dup(never), micro_fulfilled(loop)};
        rota_promise_drop(rota_then(rota_race(loop, runners, 2), count_step, NULL, NULL));
    }
}

static void races_with_one_pending(struct micro *run)
{
    rota_resolver resolver;
    never = rota_promise_new(run->loop, &resolver);
    micro_in_batches(run, race_never);
}

static rota_value count_cleanup(rota_loop *loop, void *arg)
{
    return count_step(loop, (rota_value){0}, arg);
}

static rota_value recover(rota_loop *loop, rota_value reason, void *arg)
{
    (void)loop, (void)reason, (void)arg;
    return (rota_value){0};
}

static void reject_and_recover(rota_loop *loop, int64_t size)
{
    while (size--) {
        rota_resolver resolver;
        rota_promise promise = rota_catch(rota_promise_new(loop, &resolver), recover, NULL, NULL);
        rota_promise_drop(rota_finally(promise, count_cleanup, NULL, NULL));
        MICRO_CHECK(rota_promise_reject(resolver, -EIO) == 0);
    }
}

static void rejections(struct micro *run)
{
    micro_in_batches(run, reject_and_recover);
}

static void resolve_in_time(rota_loop *loop, int64_t size)
{
    while (size--) {
        rota_resolver resolver;
        rota_promise promise = rota_timeout(rota_promise_new(loop, &resolver), rota_seconds(60));
        rota_promise_drop(rota_then(promise, count_step, NULL, NULL));
        MICRO_CHECK(rota_promise_resolve(resolver, rota_result(0)) == 0);
    }
}

static void timeouts(struct micro *run)
{
    micro_in_batches(run, resolve_in_time);
}

static void cancel_sleeps(rota_loop *loop, int64_t size)
{
    while (size--) {
        rota_promise promise = rota_catch(rota_sleep(loop, rota_seconds(60)), recover, NULL, NULL);
        promise = rota_then(promise, count_step, NULL, NULL);
        MICRO_CHECK(rota_promise_cancel(promise) == 0 && rota_promise_drop(promise) == 0);
    }
}

static void cancellations(struct micro *run)
{
    micro_in_batches(run, cancel_sleeps);
}

MICRO_CASE(.workload = "promise/chain", .run = chains, .args = {10, 1000, 1000000});
MICRO_CASE(.workload = "promise/extend", .run = growing_chains, .args = {1000, 1000000});
MICRO_CASE(.workload = "promise/nest", .run = nested_chains, .args = {1000, 1000000});
MICRO_CASE(.workload = "promise/next", .run = one_by_one);
MICRO_CASE(.workload = "promise/all", .run = all, .args = {MOST_INPUTS});
MICRO_CASE(.workload = "promise/all-settled", .run = all_settled, .args = {MOST_INPUTS});
MICRO_CASE(.workload = "promise/any", .run = any, .args = {MOST_INPUTS});
MICRO_CASE(.workload = "promise/race", .run = race, .args = {MOST_INPUTS});
MICRO_CASE(.workload = "promise/race-pending", .run = races_with_one_pending, .args = {100});
MICRO_CASE(.workload = "promise/catch-finally", .run = rejections, .args = {100});
MICRO_CASE(.workload = "promise/timeout", .run = timeouts, .args = {100});
MICRO_CASE(.workload = "promise/cancel-sleep", .run = cancellations, .args = {100});
