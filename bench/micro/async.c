/* Promises, awaits, and the browser's queues. */
#include "micro.h"

static int64_t remaining;

static void run_to_end(struct micro *run)
{
    MICRO_CHECK(rota_loop_run(run->loop) == 0);
}

/* Times `batch`, which queues `arg` items, each of which counts down once. */
static void in_batches(struct micro *run, void (*batch)(rota_loop *loop, int64_t size))
{
    run->items = run->arg;
    remaining = run->iterations * run->items;
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        batch(run->loop, run->arg);
        run_to_end(run);
    }
    micro_stop(run);
    MICRO_CHECK(remaining == 0);
}

static rota_value count_step(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop, (void)arg;
    remaining--;
    return (rota_value){.result = value.result + 1};
}

static rota_promise fulfilled(rota_loop *loop)
{
    return rota_promise_of(loop, (rota_value){0});
}

static void build_chain(rota_loop *loop, int64_t size)
{
    rota_promise promise = fulfilled(loop);
    while (size--)
        promise = rota_then(promise, count_step, NULL, NULL);
    rota_promise_drop(promise);
}

static void chains(struct micro *run)
{
    in_batches(run, build_chain);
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
    growing.tail = rota_then(fulfilled(loop), extend, NULL, NULL);
}

static void growing_chains(struct micro *run)
{
    in_batches(run, start_growing);
}

/* Each handler returns the promise of the next, so all of them wait for the last. */
static rota_value recurse(rota_loop *loop, rota_value value, void *depth)
{
    intptr_t deeper = (intptr_t)depth - 1;
    value = count_step(loop, value, NULL);
    return deeper ? rota_result_of(rota_then(fulfilled(loop), recurse, (void *)deeper, NULL))
                  : value;
}

static void start_recursing(rota_loop *loop, int64_t size)
{
    rota_promise_drop(rota_then(fulfilled(loop), recurse, (void *)(intptr_t)size, NULL));
}

static void nested_chains(struct micro *run)
{
    in_batches(run, start_recursing);
}

static rota_value chain_another(rota_loop *loop, rota_value value, void *arg)
{
    (void)value;
    if (--remaining > 0)
        rota_promise_drop(rota_then(fulfilled(loop), chain_another, arg, NULL));
    return (rota_value){0};
}

static void one_by_one(struct micro *run)
{
    remaining = run->iterations + 1;
    micro_start(run);
    chain_another(run->loop, (rota_value){0}, NULL);
    run_to_end(run);
    micro_stop(run);
    MICRO_CHECK(remaining == 0);
}

static rota_value count_items(rota_loop *loop, rota_value list, void *arg)
{
    (void)loop, (void)arg;
    remaining -= (int64_t)list.count;
    rota_value_free(&list);
    return list;
}

enum { MOST_INPUTS = 1000 };

static void build_all(rota_loop *loop, int64_t size)
{
    static rota_promise inputs[MOST_INPUTS];
    for (int64_t i = 0; i < size; i++)
        inputs[i] = fulfilled(loop);
    rota_promise_drop(rota_then(rota_all(loop, inputs, (size_t)size), count_items, NULL, NULL));
}

static void alls(struct micro *run)
{
    in_batches(run, build_all);
}

static rota_value await_many(rota_loop *loop, void *count)
{
    for (int64_t i = *(int64_t *)count; i > 0; i--)
        remaining -= rota_await(fulfilled(loop), NULL) == 0;
    return (rota_value){0};
}

/* With more than one function, every await switches stacks. */
static void awaits(struct micro *run)
{
    int64_t each = run->iterations;
    run->items = run->arg;
    remaining = each * run->items;
    for (int64_t i = 0; i < run->arg; i++)
        MICRO_CHECK(rota_async_start(run->loop, await_many, &each) == 0);
    micro_start(run);
    run_to_end(run);
    micro_stop(run);
    MICRO_CHECK(remaining == 0);
}

static rota_value count_call(rota_loop *loop, void *arg)
{
    (void)loop, (void)arg;
    remaining--;
    return (rota_value){0};
}

static rota_value call_many(rota_loop *loop, void *arg)
{
    while (remaining > 0)
        MICRO_CHECK(rota_await(rota_async(loop, count_call, arg), NULL) == 0);
    return (rota_value){0};
}

static void calls(struct micro *run)
{
    remaining = run->iterations;
    micro_start(run);
    MICRO_CHECK(rota_async_start(run->loop, call_many, NULL) == 0);
    run_to_end(run);
    micro_stop(run);
    MICRO_CHECK(remaining == 0);
}

static void count_task(rota_loop *loop, void *arg)
{
    count_call(loop, arg);
}

static void post_tasks(rota_loop *loop, int64_t size)
{
    while (size--)
        rota_task_post(loop, (rota_priority)(size % 3 - 1), count_task, NULL, NULL);
}

static void tasks(struct micro *run)
{
    in_batches(run, post_tasks);
}

static rota_value yield_many(rota_loop *loop, void *count)
{
    for (int64_t i = (intptr_t)count; i > 0; i--)
        remaining -= rota_await(rota_yield(loop, ROTA_USER_VISIBLE), NULL) == 0;
    return (rota_value){0};
}

static void start_yielding(rota_loop *loop, int64_t size)
{
    MICRO_CHECK(rota_async_start(loop, yield_many, (void *)(intptr_t)size) == 0);
}

static void yields(struct micro *run)
{
    in_batches(run, start_yielding);
}

static void count_timed(rota_loop *loop, rota_duration time, void *arg)
{
    (void)time;
    count_call(loop, arg);
}

static void request_frames(rota_loop *loop, int64_t size)
{
    while (size--)
        rota_frame_request(loop, count_timed, NULL, NULL);
}

static void frames(struct micro *run)
{
    MICRO_CHECK(rota_frame_set_rate(run->loop, 100000) == 0);
    in_batches(run, request_frames);
}

static void request_idle(rota_loop *loop, int64_t size)
{
    while (size--)
        rota_idle_request(loop, rota_forever(), count_timed, NULL, NULL);
}

static void idle(struct micro *run)
{
    in_batches(run, request_idle);
}

static rota_observer observer;

static void count_records(rota_observer unused, const void *records, size_t count, void *arg)
{
    (void)unused, (void)records, (void)arg;
    remaining -= (int64_t)count;
}

static void queue_records(rota_loop *loop, int64_t size)
{
    (void)loop;
    while (size--)
        rota_observer_queue(observer, &size);
}

static void records(struct micro *run)
{
    rota_observer_options options = {count_records, .record_size = sizeof(int64_t)};
    MICRO_CHECK(rota_observer_new(run->loop, &options, NULL, &observer) == 0);
    in_batches(run, queue_records);
}

MICRO_CASE(.workload = "promise/chain", .run = chains, .args = {10, 1000, 1000000});
MICRO_CASE(.workload = "promise/extend", .run = growing_chains, .args = {1000, 1000000});
MICRO_CASE(.workload = "promise/nest", .run = nested_chains, .args = {1000, 1000000});
MICRO_CASE(.workload = "promise/next", .run = one_by_one);
MICRO_CASE(.workload = "promise/all", .run = alls, .args = {MOST_INPUTS});
MICRO_CASE(.workload = "await/functions", .run = awaits, .args = {1, 2, 1000});
MICRO_CASE(.workload = "await/call", .run = calls);
MICRO_CASE(.workload = "task/batch", .run = tasks, .args = {1000});
MICRO_CASE(.workload = "task/yield", .run = yields, .args = {1000}, .every_backend = true);
MICRO_CASE(.workload = "frame/batch", .run = frames, .args = {10000});
MICRO_CASE(.workload = "idle/batch", .run = idle, .args = {1000});
MICRO_CASE(.workload = "observer/batch", .run = records, .args = {1000});
