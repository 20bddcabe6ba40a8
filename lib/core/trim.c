/* Giving back the memory of a burst that is over. Each holder keeps what it needed at any time
 * since the last trim, so a load that comes and goes does not allocate over and over. */
#include "core/handle.h"
#include "core/phases.h"
#include "core/timer.h"

#define TRIM_PERIOD (500 * MILLISECOND)

int64_t rota__trim_schedule(rota_loop *loop)
{
    if (!loop->memory.surplus)
        return NEVER;
    if (!loop->next_trim)
        loop->next_trim = clock_now() + TRIM_PERIOD;
    return loop->next_trim;
}

void rota__trim_by(rota_loop *loop, int64_t time)
{
    loop->memory.surplus = true;
    int64_t planned = rota__trim_schedule(loop);
    loop->next_trim = SMALLER(planned, time);
}

void rota__trim_again_soon(rota_loop *loop)
{
    rota__trim_by(loop, clock_now() + TRIM_SLICE);
}

int64_t rota__trim_when_due(rota_loop *loop)
{
    if (loop->next_trim && clock_now() >= loop->next_trim) {
        loop->memory.surplus = false;
        loop->next_trim = 0;
        rota__parts_trim(loop);
        if (!rota__slab_trim_all(&loop->memory))
            rota__trim_again_soon(loop);
        rota__timers_trim(loop);
        rota__queue_trim(&loop->ticks, &loop->memory);
        rota__queue_trim(&loop->microtasks, &loop->memory);
        rota__queue_trim(&loop->immediates, &loop->memory);
        if (loop->backend->calls->trim)
            loop->backend->calls->trim(loop->backend);
    }
    return rota__trim_schedule(loop);
}
