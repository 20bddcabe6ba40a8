/* The rest of the program makes mappings too, so only the system knows how many are left. Asking it
 * takes milliseconds when there are many. Each answer therefore sets an allowance of half the room
 * that is left, and the next question comes when that is spent or old.
 *
 * There is no lock for fork(2) to leave held. Threads that ask at the same time each set an
 * allowance that is safe. */
#include "async/mapping_budget.h"

#include "base/clock.h"
#include "base/compiler.h"
#include "os/stack.h"

#include <stdatomic.h>

enum {
    ALWAYS_ALLOWED = 1024, /* a program with few stacks never asks */
    RESERVE_DIVISOR = 16,  /* this part of the limit is left to the program */
    ALLOWANCE_LIFETIME_S = 5,
};

static atomic_size_t claimed;
static atomic_size_t allowance;
static atomic_bool allowance_is_final; /* it takes all the room, so asking again gains nothing */
static atomic_uint allowance_expiry_s;

static unsigned now_s(void)
{
    return (unsigned)(clock_now() / SECOND);
}

/* `made` is how many of the process's mappings have been claimed. */
static void renew_allowance(size_t made)
{
    size_t limit = rota__mapping_limit();
    size_t reserve = limit / RESERVE_DIVISOR;
    size_t count = rota__mapping_count();
    size_t still_claimed = claimed; /* another loop may have trimmed meanwhile */
    made = SMALLER(made, still_claimed);
    size_t taken = reserve + (count ? count : made);
    size_t room = limit > taken ? limit - taken : 0;
    bool final = room <= reserve;
    allowance = made + (final ? room : room / 2);
    allowance_is_final = final;
    allowance_expiry_s = now_s() + ALLOWANCE_LIFETIME_S;
}

bool rota__mappings_claim(size_t count)
{
    size_t made = atomic_fetch_add(&claimed, count);
    size_t wanted = made + count;
    if (wanted <= ALWAYS_ALLOWED)
        return true;
    if (now_s() >= allowance_expiry_s || (wanted > allowance && !allowance_is_final))
        renew_allowance(made);
    if (wanted <= allowance)
        return true;
    rota__mappings_release(count);
    return false;
}

void rota__mappings_release(size_t count)
{
    claimed -= count;
}
