/* Ticks, microtasks and immediates: in chains, where each queues the next, and in batches. */
#include "micro.h"

typedef int queue_fn(rota_loop *loop, rota_fn *fn, void *arg);

static int64_t remaining;

static void next_tick(rota_loop *loop, void *arg)
{
    if (--remaining > 0)
        rota_next_tick(loop, next_tick, arg);
}

static void next_microtask(rota_loop *loop, void *arg)
{
    if (--remaining > 0)
        rota_microtask(loop, next_microtask, arg);
}

static void next_immediate(rota_loop *loop, void *arg)
{
    if (--remaining > 0)
        rota_immediate_start(loop, next_immediate, arg, NULL);
}

static void chain(struct micro *run, rota_fn *link)
{
    remaining = run->iterations + 1;
    micro_start(run);
    link(run->loop, NULL);
    MICRO_CHECK(rota_loop_run(run->loop) == 0);
    micro_stop(run);
    MICRO_CHECK(remaining == 0);
}

static void tick_chain(struct micro *run)
{
    chain(run, next_tick);
}

static void microtask_chain(struct micro *run)
{
    chain(run, next_microtask);
}

static void immediate_chain(struct micro *run)
{
    chain(run, next_immediate);
}

static void count_down(rota_loop *loop, void *arg)
{
    (void)loop;
    (void)arg;
    remaining--;
}

static inline void batches(struct micro *run, queue_fn *queue)
{
    run->items = run->arg;
    remaining = run->iterations * run->items;
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        for (int64_t j = run->items; j > 0; j--)
            queue(run->loop, count_down, NULL);
        MICRO_CHECK(rota_loop_run(run->loop) == 0);
    }
    micro_stop(run);
    MICRO_CHECK(remaining == 0);
}

static int start_immediate(rota_loop *loop, rota_fn *fn, void *arg)
{
    return rota_immediate_start(loop, fn, arg, NULL);
}

static void tick_batches(struct micro *run)
{
    batches(run, rota_next_tick);
}

static void microtask_batches(struct micro *run)
{
    batches(run, rota_microtask);
}

static void immediate_batches(struct micro *run)
{
    batches(run, start_immediate);
}

static int start_and_cancel(rota_loop *loop, rota_fn *fn, void *arg)
{
    rota_immediate immediate;
    MICRO_CHECK(rota_immediate_start(loop, fn, arg, &immediate) == 0);
    remaining -= rota_immediate_cancel(immediate) == 0;
    return 0;
}

static void cancelled_immediates(struct micro *run)
{
    batches(run, start_and_cancel);
}

MICRO_CASE(.workload = "tick/chain", .run = tick_chain);
MICRO_CASE(.workload = "tick/batch", .run = tick_batches, .args = {1000, 1000000});
MICRO_CASE(.workload = "microtask/chain", .run = microtask_chain);
MICRO_CASE(.workload = "microtask/batch", .run = microtask_batches, .args = {1000, 1000000});
MICRO_CASE(.workload = "immediate/chain", .run = immediate_chain, .every_backend = true);
MICRO_CASE(.workload = "immediate/batch", .run = immediate_batches, .args = {1000, 1000000});
MICRO_CASE(.workload = "immediate/cancel", .run = cancelled_immediates, .args = {1000});
