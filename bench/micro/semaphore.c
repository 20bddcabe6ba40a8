/* Taking and returning the one permit of a semaphore. */
#include "countdown.h"

struct takers {
    rota_semaphore semaphore;
    int64_t turns; /* for each function */
    bool contended;
};

/* A holder yields if there are others, so that they all queue. */
static rota_value take_permits(rota_loop *loop, void *arg)
{
    const struct takers *takers = arg;
    for (int64_t i = 0; i < takers->turns; i++) {
        rota_value permit;
        MICRO_CHECK(rota_await(rota_semaphore_acquire(takers->semaphore), &permit) >= 0);
        if (takers->contended)
            MICRO_CHECK(rota_await(micro_fulfilled(loop), NULL) == 0);
        rota_value_free(&permit);
        micro_remaining--;
    }
    return (rota_value){0};
}

static void permits(struct micro *run)
{
    struct takers takers = {.turns = run->iterations, .contended = run->arg > 1};
    MICRO_CHECK(rota_semaphore_new(run->loop, 1, &takers.semaphore) == 0);
    run->items = run->arg;
    micro_remaining = run->iterations * run->items;
    micro_start(run);
    for (int64_t i = 0; i < run->arg; i++)
        MICRO_CHECK(rota_async_start(run->loop, take_permits, &takers) == 0);
    micro_run_to_end(run);
    micro_stop(run);
    MICRO_CHECK(micro_remaining == 0);
    rota_semaphore_free(takers.semaphore);
}

MICRO_CASE(.workload = "semaphore/functions", .run = permits, .args = {1, 100});
