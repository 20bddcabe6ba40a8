/* Starting children in a scope, and joining them. Each child yields once. */
#include "countdown.h"

static rota_value yield_once(rota_loop *loop, void *arg)
{
    (void)arg;
    micro_remaining -= rota_await(micro_fulfilled(loop), NULL) == 0;
    return (rota_value){0};
}

static void start_and_join(rota_loop *loop, int64_t children)
{
    rota_scope scope;
    micro_remaining = children;
    MICRO_CHECK(rota_scope_open(loop, rota_forever(), &scope) == 0);
    for (int64_t i = 0; i < children; i++)
        MICRO_CHECK(rota_scope_start(scope, yield_once, NULL) == 0);
    MICRO_CHECK(rota_await(rota_scope_join(scope), NULL) >= 0 && micro_remaining == 0);
}

static rota_value time_scopes(rota_loop *loop, void *arg)
{
    struct micro *run = arg;
    /* Warms the stacks. */
    start_and_join(loop, run->arg);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        start_and_join(loop, run->arg);
    micro_stop(run);
    return (rota_value){0};
}

static void scopes(struct micro *run)
{
    run->items = run->arg;
    MICRO_CHECK(rota_async_start(run->loop, time_scopes, run) == 0);
    micro_run_to_end(run);
}

MICRO_CASE(.workload = "scope/children", .run = scopes, .args = {10, 1000});
