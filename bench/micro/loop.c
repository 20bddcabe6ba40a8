/* Making a loop, turning it, and its prepare hooks. */
#include "micro.h"

static void count(rota_loop *loop, void *calls)
{
    (void)loop;
    ++*(int64_t *)calls;
}

/* With one turn, since a backend may put off work until then. */
static void create(struct micro *run)
{
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        rota_loop *loop;
        MICRO_CHECK(rota_loop_new(NULL, &loop) == 0);
        MICRO_CHECK(rota_loop_step(loop, rota_ms(0)) == 0);
        rota_loop_free(loop);
    }
    micro_stop(run);
}

/* A distant timer keeps the loop alive. */
static void empty_turns(struct micro *run)
{
    static int64_t calls;
    MICRO_CHECK(rota_timer_start(run->loop, rota_seconds(3600), count, &calls, NULL) == 0);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(rota_loop_step(run->loop, rota_ms(0)) == 1);
    micro_stop(run);
}

static void embedded_turns(struct micro *run)
{
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        MICRO_CHECK(rota_loop_fd(run->loop) >= 0 && rota_loop_timeout(run->loop) == -1);
        MICRO_CHECK(rota_loop_step(run->loop, rota_ms(0)) == 0);
    }
    micro_stop(run);
}

static void stop_and_run(struct micro *run)
{
    static int64_t calls;
    MICRO_CHECK(rota_timer_start(run->loop, rota_seconds(3600), count, &calls, NULL) == 0);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        rota_loop_stop(run->loop);
        MICRO_CHECK(rota_loop_run(run->loop) == 0);
    }
    micro_stop(run);
}

/* Starts `arg` hooks, runs each once, and cancels them. */
static void prepare_hooks(struct micro *run)
{
    static rota_prepare hooks[10000];
    int64_t calls = 0;
    run->items = run->arg;
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        for (int64_t j = 0; j < run->arg; j++)
            MICRO_CHECK(rota_prepare_start(run->loop, count, &calls, &hooks[j]) == 0);
        MICRO_CHECK(rota_loop_step(run->loop, rota_ms(0)) == 0);
        for (int64_t j = 0; j < run->arg; j++)
            MICRO_CHECK(rota_prepare_cancel(hooks[j]) == 0);
    }
    micro_stop(run);
    MICRO_CHECK(calls == run->iterations * run->items);
}

static void describe(struct micro *run)
{
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        MICRO_CHECK(rota_version() > 0 && rota_backend_name(0) && rota_loop_backend(run->loop));
        MICRO_CHECK(!rota_loop_fallback_reason(run->loop) && rota_strerror(-ROTA_EEOF));
    }
    micro_stop(run);
}

MICRO_CASE(.workload = "loop/create", .run = create, .iterations = 100, .every_backend = true);
MICRO_CASE(.workload = "loop/empty-turn", .run = empty_turns, .every_backend = true);
MICRO_CASE(.workload = "loop/embedded-turn", .run = embedded_turns, .every_backend = true);
MICRO_CASE(.workload = "loop/stop", .run = stop_and_run);
MICRO_CASE(.workload = "loop/describe", .run = describe);
MICRO_CASE(.workload = "prepare/lifecycle", .run = prepare_hooks, .args = {10, 10000});
