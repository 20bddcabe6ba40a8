/* Statistics, and the list of what keeps a loop alive. Both walk the loop's objects when asked, so
 * that nothing has to be kept up to date. */
#include "core/culprit.h"
#include "core/handle.h"
#include "core/timer.h"

#include <string.h>

void rota__stats_count(rota_stats *stats, const char *kind, size_t count)
{
    if (count == 0 || stats->kind_count == ROTA_MAX_KINDS)
        return;
    stats->kinds[stats->kind_count].name = kind;
    stats->kinds[stats->kind_count++].count = count;
}

static void read_meter(rota_loop *loop, rota_stats *stats)
{
    struct meter *meter = &loop->meter;
    if (!meter->started)
        return;
    if (meter->untimed_polls > 0 && !meter->asleep)
        meter_lag(meter);
    int64_t now = clock_now();
    stats->turns = meter->turns;
    stats->uptime.ns = now - meter->started;
    stats->idle.ns = meter->idle + (meter->asleep ? now - meter->since : 0);
    stats->utilisation = 1 - (double)stats->idle.ns / (double)LARGER(stats->uptime.ns, 1);
    stats->longest_lag.ns = meter->lag.longest;
    stats->total_lag.ns = (int64_t)(meter->lag.total & INT64_MAX);
    memcpy(stats->lag, meter->lag.counts, sizeof stats->lag);
}

static size_t count_timers(const rota_loop *loop)
{
    size_t count = 0;
    const struct timer *timer;
    SLAB_FOR_EACH (&loop->timers, index, timer)
        count += !(timer->flags & TIMER_ALARM);
    return count;
}

int rota_loop_stats(rota_loop *loop, rota_stats *stats)
{
    int error = loop_check(loop);
    if (error || !stats)
        return error ? error : -EINVAL;
    *stats = (rota_stats){
        .system_calls = loop->backend->system_calls,
        .bytes_received = loop->meter.bytes_received,
        .bytes_sent = loop->meter.bytes_sent,
        .ticks = (size_t)(loop->ticks.tail - loop->ticks.head),
        .microtasks = (size_t)(loop->microtasks.tail - loop->microtasks.head),
        .outstanding = loop->outstanding,
    };
    read_meter(loop, stats);
    rota__stats_count(stats, "timer", count_timers(loop));
    rota__stats_count(stats, "immediate", queue_live_calls(&loop->immediates));
    LIST_FOR_EACH (&loop->open_parts, struct part, node, part) {
        if (part->kind->name)
            rota__stats_count(stats, part->kind->name, part->handles.live);
        if (part->kind->tally)
            part->kind->tally(loop, part->state, stats);
    }
    return 0;
}

static void list_timers(const rota_loop *loop, struct listing *listing)
{
    const struct timer *timer;
    SLAB_FOR_EACH (&loop->timers, index, timer) {
        if (!(timer->flags & TIMER_UNREF))
            rota__listing_add(listing, "timer", (any_fn *)timer->fn, "%s %g ms",
                              timer->flags & TIMER_REPEATS ? "every" : "of",
                              (double)timer->period / MILLISECOND);
    }
}

static void list_handles(const struct part *part, struct listing *listing)
{
    const struct kind *kind = part->kind;
    struct handle *handle;
    SLAB_FOR_EACH (&part->handles, index, handle) {
        if (handle->flags & HANDLE_UNREF)
            continue;
        /* Describing may take system calls. */
        if (kind->describe && !handle_is_closed(handle) && listing->count < listing->capacity)
            kind->describe(handle, listing);
        else
            rota__listing_add(listing, kind->name, NULL, "%s",
                              handle_is_closed(handle) ? "closing" : "");
    }
}

int64_t rota_loop_list_alive(rota_loop *loop, rota_culprit *list, size_t capacity)
{
    int error = loop_check(loop);
    if (error || (!list && capacity))
        return error ? error : -EINVAL;
    struct listing listing = {list, capacity, 0};
    list_timers(loop, &listing);
    rota__listing_add_queue(&listing, "immediate", &loop->immediates);
    LIST_FOR_EACH (&loop->open_parts, struct part, node, part) {
        if (part->kind->name)
            list_handles(part, &listing);
        if (part->kind->list)
            part->kind->list(loop, part->state, &listing);
    }
    return (int64_t)listing.count;
}
