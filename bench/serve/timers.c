#include "bench/serve/serve.h"

#include "bench/common/clock.h"
#include "bench/common/job.h"

static rota_timer *timers;

static void count(rota_loop *loop, void *arg)
{
    (void)loop;
    (void)arg;
    job_timers_fired++;
}

static void start(size_t index, unsigned delay_ms)
{
    rota_timer_start(serve_loop, rota_ms(delay_ms), count, NULL, &timers[index]);
}

static void restart(size_t index, unsigned delay_ms)
{
    rota_timer_restart(timers[index], rota_ms(delay_ms));
}

static void cancel(size_t index)
{
    rota_timer_cancel(timers[index]);
}

void serve_timers(void)
{
    timers = job_allocate(job.count, sizeof *timers);
    job_timers(&(struct job_timer_calls){start, restart, cancel, serve_run_loop});
}

static void note_time(rota_loop *loop, void *fired_at)
{
    (void)loop;
    *(int64_t *)fired_at = now_ns();
}

static int64_t wait_for_timer(int64_t delay_ns)
{
    int64_t fired_at = 0;
    serve_check(rota_timer_start(serve_loop, (rota_duration){delay_ns}, note_time, &fired_at, NULL),
                "rota_timer_start");
    serve_run_loop();
    return fired_at;
}

void serve_lateness(void)
{
    job_lateness(wait_for_timer);
}
