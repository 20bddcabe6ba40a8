#include "async/streak.h"

#include "core/pace.h"

/* A clock that is not real may stand still, so a streak also ends at this length. */
enum { LONGEST_STREAK = 1 << 16 };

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
        promises->running->promise->flags |= FUNCTION_HELD_BACK;
    }
}
