#include "bench/common/work.h"

#include "bench/common/clock.h"

#include <stdlib.h>

enum { MAX_STEPS = 8 };

/* A longer gap between two readings of the clock was spent off the core. */
#define LONGEST_READING (2 * MICROSECOND)

static struct {
    struct {
        uint64_t ends; /* the place in the cycle of the first request after this step */
        int64_t ns;
    } steps[MAX_STEPS];
    uint64_t requests;
    size_t request_size;
    bool wanted;
} cycle;

bool work_configure(const char *text, size_t request_size)
{
    cycle.requests = 0;
    cycle.request_size = request_size;
    cycle.wanted = false;
    for (size_t i = 0; i < MAX_STEPS; i++) {
        char *end = NULL;
        cycle.requests += strtoull(text, &end, 10);
        if (*end != 'x')
            return false;
        cycle.steps[i].ends = cycle.requests;
        cycle.steps[i].ns = strtoll(end + 1, &end, 10);
        cycle.wanted |= cycle.steps[i].ns > 0;
        if (*end != '+')
            return !*end && cycle.requests && request_size;
        text = end + 1;
    }
    return false;
}

bool work_wanted(void)
{
    return cycle.wanted;
}

/* The thread's CPU clock would be exact, but reading it is a system call. */
static void spend(int64_t ns)
{
    for (int64_t before = now_ns(); ns > 0;) {
        int64_t now = now_ns();
        ns -= now - before < LONGEST_READING ? now - before : LONGEST_READING;
        before = now;
    }
}

void work_do(size_t size)
{
    static _Thread_local uint64_t bytes_done;
    if (!cycle.wanted)
        return;
    uint64_t place = bytes_done / cycle.request_size % cycle.requests;
    size_t step = 0;
    while (place >= cycle.steps[step].ends)
        step++;
    bytes_done += size;
    spend(cycle.steps[step].ns * (int64_t)size / (int64_t)cycle.request_size);
}
