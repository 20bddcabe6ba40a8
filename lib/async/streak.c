#include "async/streak.h"

#include "core/pace.h"

void rota__streak_check(rota_loop *loop, struct promises *promises)
{
    unsigned length = promises->streak - 1;
    /* Most drains have only a few such operations, and never read the clock. */
    if (length == 0) {
        want_end_of_drain(loop);
    } else if (length == STREAK_STRIDE) {
        promises->streak_began = loop_now(loop);
    } else if (length >= LONGEST_STREAK || loop_now(loop) - promises->streak_began >= SLICE) {
        promises->streak = LONGEST_STREAK; /* so that the next operation asks again */
        if (promises->running)
            promises->running->promise->flags |= FUNCTION_HELD_BACK;
    }
}
