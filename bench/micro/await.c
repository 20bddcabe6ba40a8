/* Async functions. */
#include "countdown.h"

static rota_value await_many(rota_loop *loop, void *count)
{
    for (int64_t i = *(int64_t *)count; i > 0; i--)
        micro_remaining -= rota_await(micro_fulfilled(loop), NULL) == 0;
    return (rota_value){0};
}

/* With more than one function, every await switches stacks. */
static void awaits(struct micro *run)
{
    int64_t each = run->iterations;
    run->items = run->arg;
    micro_remaining = each * run->items;
    for (int64_t i = 0; i < run->arg; i++)
        MICRO_CHECK(rota_async_start(run->loop, await_many, &each) == 0);
    micro_start(run);
    micro_run_to_end(run);
    micro_stop(run);
    MICRO_CHECK(micro_remaining == 0);
}

static rota_value count_call(rota_loop *loop, void *arg)
{
    (void)loop, (void)arg;
    micro_remaining--;
    return (rota_value){0};
}

static rota_value call_many(rota_loop *loop, void *arg)
{
    while (micro_remaining > 0)
        MICRO_CHECK(rota_await(rota_async(loop, count_call, arg), NULL) == 0);
    return (rota_value){0};
}

static void calls(struct micro *run)
{
    micro_remaining = run->iterations;
    micro_start(run);
    MICRO_CHECK(rota_async_start(run->loop, call_many, NULL) == 0);
    micro_run_to_end(run);
    micro_stop(run);
    MICRO_CHECK(micro_remaining == 0);
}

MICRO_CASE(.workload = "await/functions", .run = awaits, .args = {1, 2, 1000});
MICRO_CASE(.workload = "await/call", .run = calls);
/* Enough that the first touch of each stack is a small part of it. */
MICRO_CASE(.workload = "await/functions", .run = awaits, .args = {10000}, .iterations = 100);
