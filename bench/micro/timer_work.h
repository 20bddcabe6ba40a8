/* The timer workloads, written once for every library. */
#ifndef BENCH_MICRO_TIMER_WORK_H
#define BENCH_MICRO_TIMER_WORK_H

#include "micro.h"

/* A library's one-shot timers. Start and restart count from a fresh reading of the clock, and each
 * timer's callback calls timer_fired(). */
struct timer_driver {
    size_t timer_size; /* what the program keeps for each */
    void (*start)(void *loop, void *timer, int delay_ms);
    void (*restart)(void *loop, void *timer, int delay_ms);
    void (*cancel)(void *loop, void *timer);
    /* Until no timer is left. */
    void (*run)(void *loop);
    /* Before a timer's first start, and after its last; either may be NULL. */
    void (*prepare)(void *loop, void *timer);
    void (*retire)(void *loop, void *timer);
};

void timer_fired(void);

typedef void timer_workload(struct micro *run, const struct timer_driver *driver, void *loop);

/* The cost of a start, a restart, a cancel and an expiry, added up. Each is done to all of `arg`
 * timers; deadlines are random, as is the order of restarts and cancels. */
timer_workload timer_lifecycle;
/* Puts off random ones among `arg` long timers, as traffic does to idle limits. */
timer_workload timer_restarts;
/* The median lateness of `iterations` short timers, one at a time in an idle loop. */
timer_workload timer_lateness;

#define TIMER_COUNTS 1000, 100000, 1000000
#define RESTART_COUNTS 1000, 100000
enum { RESTARTS = 400000, LATENESS_SAMPLES = 51 };

/* Registers every workload for a rival, whose `with_timers` runs one on a loop of its own. */
#define TIMER_RIVAL_CASES(name, with_timers)                                     \
    static void lifecycle(struct micro *run)                                     \
    {                                                                            \
        with_timers(run, timer_lifecycle);                                       \
    }                                                                            \
    static void restarts(struct micro *run)                                      \
    {                                                                            \
        with_timers(run, timer_restarts);                                        \
    }                                                                            \
    static void lateness(struct micro *run)                                      \
    {                                                                            \
        with_timers(run, timer_lateness);                                        \
    }                                                                            \
    MICRO_CASE(.workload = "timer/lifecycle", .rival = (name), .run = lifecycle, \
               .args = {TIMER_COUNTS}, .iterations = 1);                         \
    MICRO_CASE(.workload = "timer/restart", .rival = (name), .run = restarts,    \
               .args = {RESTART_COUNTS}, .iterations = RESTARTS);                \
    MICRO_CASE(.workload = "timer/lateness", .rival = (name), .run = lateness,   \
               .iterations = LATENESS_SAMPLES)

#endif
