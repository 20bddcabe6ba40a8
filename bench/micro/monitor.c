/* Statistics, and what watching a loop adds to each callback. */
#include "system.h"

enum { TICKS = 1000, MOST_LISTED = 1000 };

static void count(rota_loop *loop, void *calls)
{
    (void)loop;
    ++*(int64_t *)calls;
}

static void run_ticks(struct micro *run)
{
    int64_t calls = 0;
    run->items = TICKS;
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        for (int j = 0; j < TICKS; j++)
            MICRO_CHECK(rota_next_tick(run->loop, count, &calls) == 0);
        MICRO_CHECK(rota_loop_run(run->loop) == 0);
    }
    micro_stop(run);
    MICRO_CHECK(calls == run->iterations * TICKS);
}

static void stalled(rota_loop *loop, const rota_culprit *culprit, rota_duration elapsed, void *arg)
{
    (void)loop, (void)culprit, (void)elapsed, (void)arg;
}

static void with_slow_callback_hook(struct micro *run)
{
    MICRO_CHECK(rota_on_slow_callback(run->loop, rota_seconds(1), stalled, NULL) == 0);
    run_ticks(run);
}

static void with_endless_drain_hook(struct micro *run)
{
    MICRO_CHECK(rota_on_endless_drain(run->loop, rota_seconds(1), stalled, NULL) == 0);
    run_ticks(run);
}

static void with_trace(struct micro *run)
{
    MICRO_CHECK(rota_trace_start(run->loop, micro_file(1), (size_t)1 << 30) == 0);
    run_ticks(run);
    MICRO_CHECK(rota_trace_stop(run->loop) == 0);
}

static void start_timers(const struct micro *run)
{
    static int64_t calls;
    for (int64_t i = 0; i < run->arg; i++)
        MICRO_CHECK(rota_timer_start(run->loop, rota_seconds(3600), count, &calls, NULL) == 0);
}

static void statistics(struct micro *run)
{
    rota_stats stats;
    start_timers(run);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(rota_loop_stats(run->loop, &stats) == 0);
    micro_stop(run);
}

static void listings(struct micro *run)
{
    static rota_culprit list[MOST_LISTED];
    run->items = run->arg;
    start_timers(run);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(rota_loop_list_alive(run->loop, list, MOST_LISTED) == run->arg);
    micro_stop(run);
}

MICRO_CASE(.workload = "monitor/tick", .variant = "plain", .run = run_ticks);
MICRO_CASE(.workload = "monitor/tick", .variant = "slow-hook", .run = with_slow_callback_hook);
MICRO_CASE(.workload = "monitor/tick", .variant = "drain-hook", .run = with_endless_drain_hook);
/* Few enough that the file stays small. */
MICRO_CASE(.workload = "monitor/tick", .variant = "trace", .run = with_trace, .iterations = 50);
MICRO_CASE(.workload = "monitor/stats", .run = statistics, .args = {1, 10000});
MICRO_CASE(.workload = "monitor/list", .run = listings, .args = {MOST_LISTED});
