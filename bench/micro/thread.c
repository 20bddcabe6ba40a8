/* Posts, messages and jobs. */
#include "micro.h"
#include "thread_work.h"

#include <pthread.h>

struct producer {
    pthread_t thread;
    rota_sender *sender;
    int64_t posts;
    int64_t *count;
};

/* Work that is started again as it comes back. */
struct window {
    int64_t unstarted;
    int64_t finished;
    int64_t total;
};

static void count_post(rota_loop *loop, void *count)
{
    (void)loop;
    ++*(int64_t *)count;
}

static void *produce(void *arg)
{
    const struct producer producer = *(struct producer *)arg;
    for (int64_t i = 0; i < producer.posts; i++)
        MICRO_CHECK(rota_post(producer.sender, count_post, producer.count) == 0);
    rota_sender_release(producer.sender);
    return NULL;
}

static void posts_from_threads(struct micro *run)
{
    struct producer producers[MAX_PRODUCERS];
    const struct producer *end = producers + run->arg;
    int64_t count = 0;
    micro_start(run);
    for (struct producer *each = producers; each < end; each++) {
        *each = (struct producer){.posts = run->iterations / run->arg, .count = &count};
        MICRO_CHECK(rota_sender_new(run->loop, &each->sender) == 0);
        MICRO_CHECK(pthread_create(&each->thread, NULL, produce, each) == 0);
    }
    MICRO_CHECK(rota_loop_run(run->loop) == 0);
    micro_stop(run);
    for (const struct producer *each = producers; each < end; each++)
        pthread_join(each->thread, NULL);
    MICRO_CHECK(count == run->iterations);
}

static void posts_to_self(struct micro *run)
{
    rota_sender *sender;
    int64_t count = 0;
    run->items = run->arg;
    MICRO_CHECK(rota_sender_new(run->loop, &sender) == 0);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        for (int64_t j = 0; j < run->arg; j++)
            MICRO_CHECK(rota_post(sender, count_post, &count) == 0);
        rota_loop_step(run->loop, rota_ms(0));
    }
    micro_stop(run);
    rota_sender_release(sender);
    MICRO_CHECK(count == run->iterations * run->items);
}

static void send_back(rota_worker self, void *message, void *arg)
{
    (void)arg;
    MICRO_CHECK(rota_worker_send(self, message) == 0);
}

static void send_next(rota_worker worker, void *message, void *arg)
{
    struct window *window = arg;
    if (window->unstarted-- > 0)
        MICRO_CHECK(rota_worker_send(worker, message) == 0);
    if (++window->finished == window->total)
        rota_worker_shutdown(worker);
}

static void round_trips(struct micro *run)
{
    const rota_worker_options options = {.on_message = send_back, .on_reply = send_next};
    struct window window = {run->iterations, 0, run->iterations};
    rota_worker worker;
    MICRO_CHECK(rota_worker_start(run->loop, &options, &window, &worker) == 0);
    micro_start(run);
    for (int64_t i = 0; i < run->arg && window.unstarted-- > 0; i++)
        MICRO_CHECK(rota_worker_send(worker, NULL) == 0);
    MICRO_CHECK(rota_loop_run(run->loop) == 0);
    micro_stop(run);
    MICRO_CHECK(window.finished == window.total);
}

static int do_nothing(void *arg)
{
    (void)arg;
    return 0;
}

static void start_next_job(rota_loop *loop, int status, void *arg)
{
    struct window *window = arg;
    window->finished += status == 0;
    if (window->unstarted-- > 0)
        MICRO_CHECK(rota_job_start(loop, do_nothing, start_next_job, window, NULL) == 0);
}

static void jobs(struct micro *run)
{
    const rota_pool_options options = {.job_threads = POOL_THREADS};
    struct window window = {run->iterations, 0, run->iterations};
    MICRO_CHECK(rota_pool_configure(run->loop, &options) == 0);
    micro_start(run);
    for (int64_t i = 0; i < run->arg && window.unstarted-- > 0; i++)
        MICRO_CHECK(rota_job_start(run->loop, do_nothing, start_next_job, &window, NULL) == 0);
    MICRO_CHECK(rota_loop_run(run->loop) == 0);
    micro_stop(run);
    MICRO_CHECK(window.finished == window.total);
}

static rota_value await_jobs(rota_loop *loop, void *arg)
{
    struct window *window = arg;
    while (window->unstarted-- > 0)
        window->finished += rota_await(rota_job_start_async(loop, do_nothing, NULL), NULL) == 0;
    return rota_result(0);
}

static void awaited_jobs(struct micro *run)
{
    const rota_pool_options options = {.job_threads = POOL_THREADS};
    struct window window = {run->iterations, 0, run->iterations};
    MICRO_CHECK(rota_pool_configure(run->loop, &options) == 0);
    micro_start(run);
    for (int64_t i = 0; i < run->arg; i++)
        rota_promise_drop(rota_async(run->loop, await_jobs, &window));
    MICRO_CHECK(rota_loop_run(run->loop) == 0);
    micro_stop(run);
    MICRO_CHECK(window.finished == window.total);
}

MICRO_CASE(.workload = "post/threads", .run = posts_from_threads, .args = {PRODUCER_COUNTS},
           .iterations = THREADED_POSTS, .every_backend = true);
MICRO_CASE(.workload = "post/self", .run = posts_to_self, .args = {BURST_SIZES},
           .every_backend = true);
MICRO_CASE(.workload = "worker/round-trip", .run = round_trips, .args = {WINDOW_SIZES},
           .every_backend = true);
MICRO_CASE(.workload = "job", .run = jobs, .args = {WINDOW_SIZES}, .every_backend = true);
MICRO_CASE(.workload = "job", .variant = "await", .run = awaited_jobs, .args = {1, 64});
/* Enough that making the stacks is a small part of it. */
MICRO_CASE(.workload = "job", .variant = "await", .run = awaited_jobs, .args = {1000},
           .iterations = 1000000);
