#include "stream/budget.h"

#include <unistd.h>

#define SMALLEST_DEFAULT (UINT64_C(512) << 20)
/* Backpressure alone lets a stream hold its high-water mark and one receive. */
#define DEFAULT_PER_STREAM (UINT64_C(1280) << 10)

/* Finding the largest takes a walk of every stream, so one walk finds many, and closing goes on
 * until this part of the budget is free. */
enum { FOUND_PER_WALK = 64, SLACK_DIVISOR = 16 };

static size_t charge_of(const struct stream *stream)
{
    return (stream->kept ? stream->kept->charged : 0) +
           (stream->output ? stream->output->charged : 0);
}

/* With so many streams open. */
static size_t budget_of(const rota_loop *loop, size_t streams)
{
    struct stream_part *part = stream_part_of(loop);
    uint64_t budget = loop->buffer_limit;
    if (!budget) {
        if (!part->machine_memory)
            part->machine_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
        uint64_t ceiling = part->machine_memory / 2;
        uint64_t largest = SMALLER((uint64_t)part->largest_limit, ceiling);
        budget = LARGER(SMALLEST_DEFAULT, 2 * largest) + streams * DEFAULT_PER_STREAM;
        budget = SMALLER(budget, ceiling);
    }
    return (size_t)SMALLER(budget, (uint64_t)SIZE_MAX);
}

bool rota__budget_is_tight(const rota_loop *loop)
{
    size_t budget = budget_of(loop, part_find(loop, &rota__stream_kind)->handles.live);
    return stream_part_of(loop)->buffered > budget - budget / 4;
}

/* Stores them largest first, and returns how many. */
static size_t find_largest(const struct slab *streams, struct stream **largest)
{
    size_t count = 0;
    struct stream *stream;
    SLAB_FOR_EACH (streams, index, stream) {
        size_t charge = charge_of(stream);
        if (charge == 0 || (count == FOUND_PER_WALK && charge <= charge_of(largest[count - 1])))
            continue;
        size_t place = count < FOUND_PER_WALK ? count++ : count - 1;
        for (; place > 0 && charge_of(largest[place - 1]) < charge; place--)
            largest[place] = largest[place - 1];
        largest[place] = stream;
    }
    return count;
}

void rota__budget_enforce(rota_loop *loop)
{
    struct stream_part *part = stream_part_of(loop);
    const struct slab *streams = &part_find(loop, &rota__stream_kind)->handles;
    size_t budget = budget_of(loop, streams->live);
    part->safe_total = budget_of(loop, 0);
    if (part->buffered <= budget)
        return;
    size_t goal = budget - budget / SLACK_DIVISOR;
    while (part->buffered > goal) {
        struct stream *largest[FOUND_PER_WALK];
        size_t count = find_largest(streams, largest);
        ASSERT(count > 0);
        for (size_t i = 0; i < count && part->buffered > goal; i++)
            rota__stream_close_now(loop, largest[i], -ENOBUFS);
    }
}
