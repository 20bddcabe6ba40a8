#include "core/pace.h"

#include "core/handle.h"

/* Output that has company coming is held for this long, and four times the cost of sending it. */
#define SHORTEST_HOLD (24 * MICROSECOND)
/* So that one stall does not count for long as what is typical. */
#define LONGEST_SAMPLE (256 * MICROSECOND)

enum { STEPS_AVERAGED = 32 };

static uint8_t stride_for(int64_t typical)
{
    return typical < 400 ? 16 : typical < 1500 ? 4 : 1;
}

/* Holding a first reply saves only its share of a system call, so it is not held while steps are
 * dear. Holding later ones saves whole sends, which matters more the longer their requests have
 * waited already, or when other streams have to wait for this one's sends. */
static enum flush_due flush_due(const rota_loop *loop)
{
    const struct pace *pace = &loop->pace;
    int64_t waited = LARGER(pace->read_at - pace->input_since, pace->waited);
    int64_t patience = LARGER(SHORTEST_HOLD, waited / 8);
    if (pace->held + pace->typical >= patience + 4 * SEND_COST * pace->held_sends) {
        if (!loop->backlogged || pace->served || pace->held + pace->typical >= SLICE)
            return FLUSH_ALL;
        return pace->first_sends ? FLUSH_FIRST : FLUSH_NOTHING;
    }
    bool is_dear = pace_steps_are_dear(pace) &&
                   LARGER(pace->held, pace->typical) >= SEND_COST * pace->first_sends;
    /* A stream in its slice has more replies coming soon, unless each takes long. */
    bool has_company = pace->served && pace->typical < SHORTEST_HOLD;
    return pace->first_sends > has_company && is_dear ? FLUSH_FIRST : FLUSH_NOTHING;
}

int64_t rota__pace_measure(rota_loop *loop)
{
    struct pace *pace = &loop->pace;
    int64_t now = loop_now(loop);
    int64_t cost = now - pace->read_at;
    int64_t steps = pace->stride - pace->countdown;
    pace->typical += (SMALLER(cost, LONGEST_SAMPLE) - pace->typical * steps) / STEPS_AVERAGED;
    pace->read_at = now;
    pace->countdown = pace->stride = stride_for(pace->typical);
    if (loop->flush_wanted) {
        pace->held += cost;
        pace->flush_due = (uint8_t)flush_due(loop);
    }
    return cost;
}

static struct part *take_part(rota_loop *loop, uint64_t *parts)
{
    struct part *part = loop->parts[__builtin_ctzll(*parts)];
    *parts &= *parts - 1;
    return part;
}

void rota__flush_parts(rota_loop *loop)
{
    while (loop->flush_wanted) {
        struct part *part = take_part(loop, &loop->flush_wanted);
        part->kind->flush(loop, part->state);
    }
    loop->pace.held = loop->pace.held_sends = loop->pace.first_sends = 0;
    loop->pace.flush_due = FLUSH_NOTHING;
}

void rota__loop_flush(rota_loop *loop)
{
    if (loop_is_forked(loop))
        return;
    rota__flush_parts(loop);
    loop->backend->calls->flush(loop->backend);
}

void rota__pace_flush(rota_loop *loop)
{
    struct pace *pace = &loop->pace;
    bool all = pace->flush_due == FLUSH_ALL;
    if (!loop_is_usable(loop))
        return;
    if (all)
        pace->held = pace->held_sends = 0;
    uint64_t calls_before = loop->backend->system_calls;
    pace->first_sends = 0;
    pace->flush_due = FLUSH_NOTHING;
    for (uint64_t parts = loop->flush_wanted; parts;) {
        uint64_t bit = parts & -parts;
        struct part *part = take_part(loop, &parts);
        if (part->kind->flush_early) {
            part->kind->flush_early(loop, part->state, all);
        } else {
            loop->flush_wanted &= ~bit;
            part->kind->flush(loop, part->state);
        }
    }
    if (loop->backend->results_due)
        loop->backend->calls->flush(loop->backend);
    /* Large replies have usually left already. */
    if (loop->backend->system_calls != calls_before)
        pace->read_at = loop_now(loop);
}
