/* libuv's timers, turns and watchers. */
#include "bench/micro/ready_work.h"
#include "bench/micro/timer_work.h"

#include <uv.h>

static int64_t calls;

static void close_handle(uv_handle_t *handle, void *arg)
{
    (void)arg;
    uv_close(handle, NULL);
}

static void open_loop(uv_loop_t *loop)
{
    MICRO_CHECK(uv_loop_init(loop) == 0);
    calls = 0;
}

static void close_loop(uv_loop_t *loop)
{
    uv_walk(loop, close_handle, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    MICRO_CHECK(uv_loop_close(loop) == 0);
}

static void on_timer(uv_timer_t *timer)
{
    (void)timer;
    timer_fired();
}

static void prepare(void *loop, void *timer)
{
    uv_timer_init(loop, timer);
}

static void start(void *loop, void *timer, int delay_ms)
{
    uv_update_time(loop);
    MICRO_CHECK(uv_timer_start(timer, on_timer, (uint64_t)delay_ms, 0) == 0);
}

static void cancel(void *loop, void *timer)
{
    (void)loop;
    uv_timer_stop(timer);
}

static void retire(void *loop, void *timer)
{
    (void)loop;
    uv_close(timer, NULL);
}

static void run_loop(void *loop)
{
    uv_run(loop, UV_RUN_DEFAULT);
}

static void with_timers(struct micro *run, timer_workload *workload)
{
    static const struct timer_driver driver = {sizeof(uv_timer_t), start,   start, cancel,
                                               run_loop,           prepare, retire};
    uv_loop_t loop;
    open_loop(&loop);
    workload(run, &driver, &loop);
    close_loop(&loop);
}

TIMER_RIVAL_CASES("libuv", with_timers);

static void on_idle(uv_idle_t *idle)
{
    if (++calls == *(const int64_t *)idle->data)
        uv_idle_stop(idle);
}

/* An idle handle is libuv's way to run once in every turn. */
static void immediate_chain(struct micro *run)
{
    uv_loop_t loop;
    uv_idle_t idle = {.data = &run->iterations};
    open_loop(&loop);
    uv_idle_init(&loop, &idle);
    uv_idle_start(&idle, on_idle);
    micro_start(run);
    uv_run(&loop, UV_RUN_DEFAULT);
    micro_stop(run);
    close_loop(&loop);
}

static void empty_turns(struct micro *run)
{
    uv_loop_t loop;
    uv_timer_t timer;
    open_loop(&loop);
    prepare(&loop, &timer);
    start(&loop, &timer, 3600000);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(uv_run(&loop, UV_RUN_NOWAIT));
    micro_stop(run);
    close_loop(&loop);
}

static void create(struct micro *run)
{
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        uv_loop_t loop;
        open_loop(&loop);
        close_loop(&loop);
    }
    micro_stop(run);
}

static void on_ready(uv_poll_t *watcher, int status, int events)
{
    (void)events;
    calls += status == 0;
    pass_byte(watcher->data);
}

static void watcher_events(struct micro *run)
{
    static uv_poll_t watchers[MOST_WATCHED];
    uv_loop_t loop;
    struct ready_pipes pipes;
    open_loop(&loop);
    open_ready_pipes(run, &pipes);
    for (int64_t i = 0; i < pipes.count; i++) {
        MICRO_CHECK(uv_poll_init(&loop, &watchers[i], pipes.fds[i][0]) == 0);
        watchers[i].data = pipes.fds[i];
        MICRO_CHECK(uv_poll_start(&watchers[i], UV_READABLE, on_ready) == 0);
    }
    micro_start(run);
    while (calls < run->iterations * run->items)
        uv_run(&loop, UV_RUN_ONCE);
    micro_stop(run);
    close_loop(&loop);
    close_ready_pipes(&pipes);
}

MICRO_CASE(.workload = "immediate/chain", .rival = "libuv", .run = immediate_chain);
MICRO_CASE(.workload = "loop/empty-turn", .rival = "libuv", .run = empty_turns);
MICRO_CASE(.workload = "loop/create", .rival = "libuv", .run = create, .iterations = 100);
MICRO_CASE(.workload = "watcher/event", .rival = "libuv", .run = watcher_events,
           .args = {WATCHER_COUNTS});
