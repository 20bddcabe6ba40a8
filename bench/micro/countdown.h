/* For cases whose items each count down once, to show that all of them ran. */
#ifndef BENCH_MICRO_COUNTDOWN_H
#define BENCH_MICRO_COUNTDOWN_H

#include "micro.h"

extern int64_t micro_remaining;

/* Times `batch`, which queues `arg` items, and the run that follows it. */
void micro_in_batches(struct micro *run, void (*batch)(rota_loop *loop, int64_t size));

static inline void micro_run_to_end(struct micro *run)
{
    MICRO_CHECK(rota_loop_run(run->loop) == 0);
}

static inline rota_promise micro_fulfilled(rota_loop *loop)
{
    return rota_promise_of(loop, (rota_value){0});
}

#endif
