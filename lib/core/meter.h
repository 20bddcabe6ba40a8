/* What a loop counts about itself all the time, at the cost of two clock reads for each sleep. */
#ifndef ROTA_CORE_METER_H
#define ROTA_CORE_METER_H

#include "base/compiler.h"
#include "base/histogram.h"

struct meter {
    uint64_t turns;
    uint64_t bytes_received;
    uint64_t bytes_sent;
    int64_t since; /* when it last woke, polled or fell asleep; 0 before it has run */
    int64_t idle;
    int64_t stalled; /* the sum of its long lags and late wakings, in which it served no peer */
    int64_t wake_by; /* while it is asleep */
    int64_t last_lag;
    /* When a poll left events with the kernel, which have been waiting since; 0 if none are. */
    int64_t marked_at;
    bool mark_is_back; /* the latest batch had the last of them */
    unsigned untimed_polls;
    bool asleep;
    int64_t started;
    struct histogram lag;
};

#define SHORTEST_STALL (4 * MILLISECOND)

static inline int64_t stall_in(int64_t delay)
{
    return delay >= SHORTEST_STALL ? delay : 0;
}

/* Returns the lag that this poll ends. */
static inline int64_t meter_lag(struct meter *meter)
{
    int64_t now = clock_now();
    int64_t lag = meter->last_lag = now - meter->since;
    histogram_add(&meter->lag, meter->marked_at ? LARGER(now - meter->marked_at, lag) : lag);
    if (meter->mark_is_back)
        meter->marked_at = meter->mark_is_back = false;
    meter->stalled += stall_in(lag);
    meter->since = now;
    meter->untimed_polls = 0;
    return lag;
}

/* A poll that will not sleep. A turn can cost less than a clock read, so while turns are quick they
 * are timed in runs, each of which counts as one. */
static inline void meter_poll(struct meter *meter)
{
    enum { RUN = 32 };
    if (meter->untimed_polls > 0)
        meter->untimed_polls--;
    else if (meter_lag(meter) < 4 * MICROSECOND)
        meter->untimed_polls = RUN;
}

/* `stalled`, with the lag that has yet to be counted. */
static inline int64_t meter_stalled_now(const struct meter *meter)
{
    bool awake = meter->since && !meter->asleep;
    return meter->stalled + (awake ? stall_in(clock_now() - meter->since) : 0);
}

/* Sleeping past `wake_by`, as a process that is stopped does, counts as a stall. */
static inline void meter_sleep(struct meter *meter, int64_t wake_by)
{
    meter_lag(meter);
    meter->wake_by = LARGER(wake_by, meter->since);
    meter->asleep = true;
}

static inline void meter_wake(struct meter *meter)
{
    int64_t now = clock_now();
    meter->idle += now - meter->since;
    meter->stalled += stall_in(now - meter->wake_by);
    meter->since = now;
    meter->asleep = false;
}

#endif
