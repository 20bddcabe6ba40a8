/* Timers and the clock. */
#include "timer_work.h"

static void on_timer(rota_loop *loop, void *arg)
{
    (void)loop;
    (void)arg;
    timer_fired();
}

static void start(void *loop, void *timer, int delay_ms)
{
    MICRO_CHECK(rota_timer_start(loop, rota_ms(delay_ms), on_timer, NULL, timer) == 0);
}

static void restart(void *loop, void *timer, int delay_ms)
{
    (void)loop;
    MICRO_CHECK(rota_timer_restart(*(rota_timer *)timer, rota_ms(delay_ms)) == 0);
}

static void cancel(void *loop, void *timer)
{
    (void)loop;
    MICRO_CHECK(rota_timer_cancel(*(rota_timer *)timer) == 0);
}

static void run_loop(void *loop)
{
    MICRO_CHECK(rota_loop_run(loop) == 0);
}

static const struct timer_driver driver = {sizeof(rota_timer), start, restart, cancel, run_loop};

static void lifecycle(struct micro *run)
{
    timer_lifecycle(run, &driver, run->loop);
}

static void restarts(struct micro *run)
{
    timer_restarts(run, &driver, run->loop);
}

static void lateness(struct micro *run)
{
    timer_lateness(run, &driver, run->loop);
}

static void count_down(rota_loop *loop, void *remaining)
{
    if (--*(int64_t *)remaining == 0)
        rota_loop_stop(loop);
}

/* `arg` intervals of different periods, on a clock that jumps from one deadline to the next. */
static void virtual_intervals(struct micro *run)
{
    rota_loop *loop;
    MICRO_CHECK(rota_loop_new(&(rota_loop_options){.clock = ROTA_CLOCK_VIRTUAL}, &loop) == 0);
    int64_t remaining = run->iterations;
    for (int64_t i = 0; i < run->arg; i++) {
        rota_duration period = {rota_seconds(1).ns + i * 7919};
        MICRO_CHECK(rota_timer_repeat(loop, period, count_down, &remaining, NULL) == 0);
    }
    micro_start(run);
    run_loop(loop);
    micro_stop(run);
    MICRO_CHECK(remaining <= 0);
    rota_loop_free(loop);
}

static void unref_and_ref(struct micro *run)
{
    rota_timer timer;
    start(run->loop, &timer, 1);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(rota_timer_unref(timer) == 0 && rota_timer_ref(timer) == 0);
    micro_stop(run);
}

static void read_clock(struct micro *run)
{
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(rota_now(run->loop).ns > 0);
    micro_stop(run);
}

static void advance_clock(struct micro *run)
{
    rota_loop *loop;
    MICRO_CHECK(rota_loop_new(&(rota_loop_options){.clock = ROTA_CLOCK_MANUAL}, &loop) == 0);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(rota_advance_clock(loop, rota_us(1)) == 0);
    micro_stop(run);
    rota_loop_free(loop);
}

MICRO_CASE(.workload = "timer/lifecycle", .run = lifecycle, .args = {TIMER_COUNTS, 10000000},
           .iterations = 1);
MICRO_CASE(.workload = "timer/restart", .run = restarts, .args = {RESTART_COUNTS},
           .iterations = RESTARTS);
MICRO_CASE(.workload = "timer/lateness", .run = lateness, .iterations = LATENESS_SAMPLES,
           .every_backend = true);
MICRO_CASE(.workload = "timer/virtual-interval", .run = virtual_intervals, .args = {1, 100000},
           .every_backend = true);
MICRO_CASE(.workload = "timer/unref-ref", .run = unref_and_ref);
MICRO_CASE(.workload = "clock/read", .run = read_clock);
MICRO_CASE(.workload = "clock/advance", .run = advance_clock);
