/* libev's timers, turns and watchers. */
#include "bench/micro/ready_work.h"
#include "bench/micro/timer_work.h"

#include <ev.h>

static int64_t calls;

static struct ev_loop *new_loop(void)
{
    struct ev_loop *loop = ev_loop_new(EVFLAG_AUTO);
    MICRO_CHECK(loop);
    calls = 0;
    return loop;
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop;
    (void)timer;
    (void)events;
    timer_fired();
}

static void start(void *loop, void *timer, int delay_ms)
{
    ev_now_update(loop);
    *(ev_timer *)timer = (ev_timer){.cb = on_timer, .at = delay_ms / 1e3};
    ev_timer_start(loop, timer);
}

/* ev_timer_again moves a timer within the heap, which is faster than stopping and starting it. */
static void restart(void *loop, void *object, int delay_ms)
{
    ev_timer *timer = object;
    ev_now_update(loop);
    timer->repeat = delay_ms / 1e3;
    ev_timer_again(loop, timer);
    timer->repeat = 0;
}

static void cancel(void *loop, void *timer)
{
    ev_timer_stop(loop, timer);
}

static void run_loop(void *loop)
{
    ev_run(loop, 0);
}

static void with_timers(struct micro *run, timer_workload *workload)
{
    static const struct timer_driver driver = {sizeof(ev_timer), start, restart, cancel, run_loop};
    struct ev_loop *loop = new_loop();
    workload(run, &driver, loop);
    ev_loop_destroy(loop);
}

TIMER_RIVAL_CASES("libev", with_timers);

static void on_idle(struct ev_loop *loop, ev_idle *idle, int events)
{
    (void)events;
    if (++calls == *(const int64_t *)idle->data)
        ev_idle_stop(loop, idle);
}

/* An idle watcher is libev's way to run once in every turn. */
static void immediate_chain(struct micro *run)
{
    struct ev_loop *loop = new_loop();
    ev_idle idle = {.cb = on_idle, .data = &run->iterations};
    ev_idle_start(loop, &idle);
    micro_start(run);
    ev_run(loop, 0);
    micro_stop(run);
    ev_loop_destroy(loop);
}

static void empty_turns(struct micro *run)
{
    struct ev_loop *loop = new_loop();
    ev_timer timer;
    start(loop, &timer, 3600000);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(ev_run(loop, EVRUN_NOWAIT));
    micro_stop(run);
    ev_loop_destroy(loop);
}

static void create(struct micro *run)
{
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        struct ev_loop *loop = new_loop();
        ev_run(loop, EVRUN_NOWAIT);
        ev_loop_destroy(loop);
    }
    micro_stop(run);
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop;
    (void)events;
    calls++;
    pass_byte(watcher->data);
}

static void watcher_events(struct micro *run)
{
    static ev_io watchers[MOST_WATCHED];
    struct ev_loop *loop = new_loop();
    struct ready_pipes pipes;
    open_ready_pipes(run, &pipes);
    for (int64_t i = 0; i < pipes.count; i++) {
        watchers[i] = (ev_io){.cb = on_ready, .data = pipes.fds[i]};
        ev_io_set(&watchers[i], pipes.fds[i][0], EV_READ);
        ev_io_start(loop, &watchers[i]);
    }
    micro_start(run);
    while (calls < run->iterations * run->items)
        ev_run(loop, EVRUN_ONCE);
    micro_stop(run);
    ev_loop_destroy(loop);
    close_ready_pipes(&pipes);
}

MICRO_CASE(.workload = "immediate/chain", .rival = "libev", .run = immediate_chain);
MICRO_CASE(.workload = "loop/empty-turn", .rival = "libev", .run = empty_turns);
MICRO_CASE(.workload = "loop/create", .rival = "libev", .run = create, .iterations = 100);
MICRO_CASE(.workload = "watcher/event", .rival = "libev", .run = watcher_events,
           .args = {WATCHER_COUNTS});
