/* What a loop counts about itself all the time, at the cost of two clock reads for each sleep. */
#ifndef ROTA_CORE_METER_H
#define ROTA_CORE_METER_H

#include "base/histogram.h"

struct meter {
    uint64_t turns;
    uint64_t bytes_received;
    uint64_t bytes_sent;
    int64_t since; /* when it last woke, polled or fell asleep; 0 before it has run */
    int64_t idle;
    unsigned untimed_polls;
    bool asleep;
    int64_t started;
    struct histogram lag;
};

/* Returns the lag that this poll ends. */
static inline int64_t meter_lag(struct meter *meter)
{
    int64_t now = clock_now();
    int64_t lag = now - meter->since;
    histogram_add(&meter->lag, lag);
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

static inline void meter_sleep(struct meter *meter)
{
    meter_lag(meter);
    meter->asleep = true;
}

static inline void meter_wake(struct meter *meter)
{
    int64_t now = clock_now();
    meter->idle += now - meter->since;
    meter->since = now;
    meter->asleep = false;
}

#endif
