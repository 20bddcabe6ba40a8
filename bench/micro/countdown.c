#include "countdown.h"

int64_t micro_remaining;

void micro_in_batches(struct micro *run, void (*batch)(rota_loop *loop, int64_t size))
{
    run->items = run->arg;
    micro_remaining = run->iterations * run->items;
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        batch(run->loop, run->arg);
        micro_run_to_end(run);
    }
    micro_stop(run);
    MICRO_CHECK(micro_remaining == 0);
}
