/* Descriptor watchers. */
#include "ready_work.h"

static int64_t calls;

static void on_ready(rota_watcher watcher, int events, void *pipe_fds)
{
    (void)watcher;
    (void)events;
    calls++;
    pass_byte(pipe_fds);
}

static rota_watcher watch(struct micro *run, int *pipe_fds)
{
    static const rota_watcher_options options = {.on_ready = on_ready};
    rota_watcher watcher;
    MICRO_CHECK(rota_watch(run->loop, pipe_fds[0], ROTA_READABLE, &options, pipe_fds, &watcher) ==
                0);
    return watcher;
}

static void step_until(struct micro *run, int64_t total)
{
    while (calls < total)
        MICRO_CHECK(rota_loop_step(run->loop, rota_forever()) == 1);
}

static void events(struct micro *run)
{
    struct ready_pipes pipes;
    rota_watcher watchers[MOST_WATCHED];
    open_ready_pipes(run, &pipes);
    for (int64_t i = 0; i < pipes.count; i++)
        watchers[i] = watch(run, pipes.fds[i]);
    calls = 0;
    micro_start(run);
    step_until(run, run->iterations * run->items);
    micro_stop(run);
    for (int64_t i = 0; i < pipes.count; i++)
        MICRO_CHECK(rota_watcher_close(watchers[i]) == 0);
    close_ready_pipes(&pipes);
}

/* Each watcher is made, sees one event, and is closed. */
static void lifecycle(struct micro *run)
{
    struct ready_pipes pipes;
    open_ready_pipes(run, &pipes);
    calls = 0;
    micro_start(run);
    for (int64_t i = 1; i <= run->iterations; i++) {
        rota_watcher watcher = watch(run, pipes.fds[0]);
        step_until(run, i);
        MICRO_CHECK(rota_watcher_close(watcher) == 0);
    }
    micro_stop(run);
    close_ready_pipes(&pipes);
}

/* The events change between one poll and the next. */
static void changes(struct micro *run)
{
    struct ready_pipes pipes;
    open_ready_pipes(run, &pipes);
    rota_watcher watcher = watch(run, pipes.fds[0]);
    calls = 0;
    micro_start(run);
    for (int64_t i = 1; i <= run->iterations; i++) {
        int wanted = ROTA_READABLE | (i % 2 ? ROTA_WRITABLE : 0);
        MICRO_CHECK(rota_watcher_set_events(watcher, wanted) == 0);
        step_until(run, i);
    }
    micro_stop(run);
    MICRO_CHECK(rota_watcher_close(watcher) == 0);
    close_ready_pipes(&pipes);
}

static void unref_and_ref(struct micro *run)
{
    struct ready_pipes pipes;
    open_ready_pipes(run, &pipes);
    rota_watcher watcher = watch(run, pipes.fds[0]);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(rota_watcher_unref(watcher) == 0 && rota_watcher_ref(watcher) == 0);
    micro_stop(run);
    MICRO_CHECK(rota_watcher_close(watcher) == 0);
    close_ready_pipes(&pipes);
}

MICRO_CASE(.workload = "watcher/event", .run = events, .args = {WATCHER_COUNTS},
           .every_backend = true);
MICRO_CASE(.workload = "watcher/lifecycle", .run = lifecycle, .args = {1}, .every_backend = true);
MICRO_CASE(.workload = "watcher/change", .run = changes, .args = {1}, .every_backend = true);
MICRO_CASE(.workload = "watcher/unref-ref", .run = unref_and_ref, .args = {1});
