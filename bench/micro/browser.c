/* The browser's queues: tasks, frames, idle callbacks and observers. */
#include "countdown.h"

static void count_task(rota_loop *loop, void *arg)
{
    (void)loop, (void)arg;
    micro_remaining--;
}

static void post_tasks(rota_loop *loop, int64_t size)
{
    while (size--)
        rota_task_post(loop, (rota_priority)(size % 3 - 1), count_task, NULL, NULL);
}

static void tasks(struct micro *run)
{
    micro_in_batches(run, post_tasks);
}

static rota_value yield_many(rota_loop *loop, void *count)
{
    for (int64_t i = (intptr_t)count; i > 0; i--)
        micro_remaining -= rota_await(rota_yield(loop, ROTA_USER_VISIBLE), NULL) == 0;
    return (rota_value){0};
}

static void start_yielding(rota_loop *loop, int64_t size)
{
    MICRO_CHECK(rota_async_start(loop, yield_many, (void *)(intptr_t)size) == 0);
}

static void yields(struct micro *run)
{
    micro_in_batches(run, start_yielding);
}

static void count_timed(rota_loop *loop, rota_duration time, void *arg)
{
    (void)time;
    count_task(loop, arg);
}

static void request_frames(rota_loop *loop, int64_t size)
{
    while (size--)
        rota_frame_request(loop, count_timed, NULL, NULL);
}

static void frames(struct micro *run)
{
    MICRO_CHECK(rota_frame_set_rate(run->loop, 100000) == 0);
    micro_in_batches(run, request_frames);
}

static void request_idle(rota_loop *loop, int64_t size)
{
    while (size--)
        rota_idle_request(loop, rota_forever(), count_timed, NULL, NULL);
}

static void idle(struct micro *run)
{
    micro_in_batches(run, request_idle);
}

static rota_observer observer;

static void count_records(rota_observer unused, const void *records, size_t count, void *arg)
{
    (void)unused, (void)records, (void)arg;
    micro_remaining -= (int64_t)count;
}

static void queue_records(rota_loop *loop, int64_t size)
{
    (void)loop;
    while (size--)
        rota_observer_queue(observer, &size);
}

static void records(struct micro *run)
{
    rota_observer_options options = {count_records, .record_size = sizeof(int64_t)};
    MICRO_CHECK(rota_observer_new(run->loop, &options, NULL, &observer) == 0);
    micro_in_batches(run, queue_records);
}

static void request_and_cancel(struct micro *run)
{
    run->items = 3;
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        rota_task task;
        rota_frame frame;
        rota_idle request;
        MICRO_CHECK(rota_task_post(run->loop, ROTA_USER_VISIBLE, count_task, NULL, &task) == 0);
        MICRO_CHECK(rota_frame_request(run->loop, count_timed, NULL, &frame) == 0);
        MICRO_CHECK(rota_idle_request(run->loop, rota_forever(), count_timed, NULL, &request) == 0);
        MICRO_CHECK(rota_task_cancel(task) == 0 && rota_frame_cancel(frame) == 0);
        MICRO_CHECK(rota_idle_cancel(request) == 0);
    }
    micro_stop(run);
}

MICRO_CASE(.workload = "task/batch", .run = tasks, .args = {1000});
MICRO_CASE(.workload = "task/yield", .run = yields, .args = {1000}, .every_backend = true);
MICRO_CASE(.workload = "frame/batch", .run = frames, .args = {10000});
MICRO_CASE(.workload = "idle/batch", .run = idle, .args = {1000});
MICRO_CASE(.workload = "observer/batch", .run = records, .args = {1000});
MICRO_CASE(.workload = "task-frame-idle/cancel", .run = request_and_cancel);
