/* libuv's pool, and its async handle with the queue that it leaves to the program: an array under
 * a mutex, swapped whole, with a wake-up only for the first post of a batch. */
#include "bench/micro/micro.h"
#include "bench/micro/thread_work.h"

#include <stdlib.h>
#include <uv.h>

struct post {
    void (*fn)(void *arg);
    void *arg;
};

struct posts {
    struct post *items;
    size_t count;
    size_t capacity;
};

/* Aligned so that no two share a cache line. */
struct mailbox {
    _Alignas(64) uv_async_t async;
    struct posts running;
    _Alignas(64) uv_mutex_t mutex;
    struct posts incoming;
};

static void run_posts(uv_async_t *async)
{
    struct mailbox *mailbox = (struct mailbox *)async;
    uv_mutex_lock(&mailbox->mutex);
    struct posts batch = mailbox->incoming;
    mailbox->incoming = mailbox->running;
    uv_mutex_unlock(&mailbox->mutex);
    for (size_t i = 0; i < batch.count; i++)
        batch.items[i].fn(batch.items[i].arg);
    mailbox->running = (struct posts){batch.items, 0, batch.capacity};
}

static void post(struct mailbox *mailbox, void (*fn)(void *), void *arg)
{
    struct posts *posts = &mailbox->incoming;
    uv_mutex_lock(&mailbox->mutex);
    if (posts->count == posts->capacity) {
        posts->capacity = posts->capacity ? 2 * posts->capacity : 16;
        posts->items = realloc(posts->items, posts->capacity * sizeof *posts->items);
        MICRO_CHECK(posts->items);
    }
    bool first = posts->count == 0;
    posts->items[posts->count++] = (struct post){fn, arg};
    uv_mutex_unlock(&mailbox->mutex);
    if (first)
        uv_async_send(&mailbox->async);
}

static void open_mailbox(uv_loop_t *loop, struct mailbox *mailbox)
{
    *mailbox = (struct mailbox){0};
    MICRO_CHECK(uv_mutex_init(&mailbox->mutex) == 0);
    MICRO_CHECK(uv_async_init(loop, &mailbox->async, run_posts) == 0);
}

static void close_mailboxes(uv_loop_t *loop, struct mailbox *mailboxes, int64_t count)
{
    for (struct mailbox *each = mailboxes; each < mailboxes + count; each++) {
        uv_close((uv_handle_t *)&each->async, NULL);
        uv_mutex_destroy(&each->mutex);
        free(each->running.items);
        free(each->incoming.items);
    }
    uv_run(loop, UV_RUN_DEFAULT);
    MICRO_CHECK(uv_loop_close(loop) == 0);
}

static void unref_mailbox(void *mailbox)
{
    uv_unref(mailbox);
}

static void count_post(void *count)
{
    ++*(int64_t *)count;
}

struct producer {
    uv_thread_t thread;
    struct mailbox *mailbox;
    int64_t posts;
    int64_t *count;
};

static void produce(void *arg)
{
    const struct producer producer = *(struct producer *)arg;
    for (int64_t i = 0; i < producer.posts; i++)
        post(producer.mailbox, count_post, producer.count);
    post(producer.mailbox, unref_mailbox, producer.mailbox);
}

static void posts_from_threads(struct micro *run)
{
    struct mailbox mailboxes[MAX_PRODUCERS];
    struct producer producers[MAX_PRODUCERS];
    uv_loop_t loop;
    int64_t count = 0;
    int64_t threads = run->arg;
    MICRO_CHECK(uv_loop_init(&loop) == 0);
    micro_start(run);
    for (int64_t i = 0; i < threads; i++) {
        open_mailbox(&loop, &mailboxes[i]);
        producers[i] = (struct producer){
            .mailbox = &mailboxes[i], .posts = run->iterations / run->arg, .count = &count};
        MICRO_CHECK(uv_thread_create(&producers[i].thread, produce, &producers[i]) == 0);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    micro_stop(run);
    for (int64_t i = 0; i < threads; i++)
        uv_thread_join(&producers[i].thread);
    close_mailboxes(&loop, mailboxes, threads);
    MICRO_CHECK(count == run->iterations);
}

static void posts_to_self(struct micro *run)
{
    struct mailbox mailbox;
    uv_loop_t loop;
    int64_t count = 0;
    run->items = run->arg;
    MICRO_CHECK(uv_loop_init(&loop) == 0);
    open_mailbox(&loop, &mailbox);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        for (int64_t j = 0; j < run->arg; j++)
            post(&mailbox, count_post, &count);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    micro_stop(run);
    close_mailboxes(&loop, &mailbox, 1);
    MICRO_CHECK(count == run->iterations * run->items);
}

struct rally {
    struct mailbox parent;
    struct mailbox worker;
    int64_t unstarted;
    int64_t unfinished;
};

static void send_back(void *rally);

static void send_next(void *arg)
{
    struct rally *rally = arg;
    if (rally->unstarted-- > 0)
        post(&rally->worker, send_back, rally);
    if (--rally->unfinished == 0) {
        post(&rally->worker, unref_mailbox, &rally->worker);
        unref_mailbox(&rally->parent);
    }
}

static void send_back(void *rally)
{
    post(&((struct rally *)rally)->parent, send_next, rally);
}

static void run_worker(void *loop)
{
    uv_run(loop, UV_RUN_DEFAULT);
}

static void round_trips(struct micro *run)
{
    struct rally rally = {.unstarted = run->iterations, .unfinished = run->iterations};
    uv_loop_t parent;
    uv_loop_t worker;
    uv_thread_t thread;
    MICRO_CHECK(uv_loop_init(&parent) == 0 && uv_loop_init(&worker) == 0);
    open_mailbox(&parent, &rally.parent);
    open_mailbox(&worker, &rally.worker);
    MICRO_CHECK(uv_thread_create(&thread, run_worker, &worker) == 0);
    micro_start(run);
    for (int64_t i = 0; i < run->arg && rally.unstarted-- > 0; i++)
        post(&rally.worker, send_back, &rally);
    uv_run(&parent, UV_RUN_DEFAULT);
    uv_thread_join(&thread);
    micro_stop(run);
    close_mailboxes(&parent, &rally.parent, 1);
    close_mailboxes(&worker, &rally.worker, 1);
    MICRO_CHECK(rally.unfinished == 0);
}

struct progress {
    int64_t unstarted;
    int64_t finished;
};

static void do_nothing(uv_work_t *request)
{
    (void)request;
}

static void start_next_job(uv_work_t *request, int status)
{
    struct progress *progress = request->loop->data;
    progress->finished += status == 0;
    if (progress->unstarted-- > 0)
        MICRO_CHECK(uv_queue_work(request->loop, request, do_nothing, start_next_job) == 0);
}

/* Its pool has POOL_THREADS by default. */
static void jobs(struct micro *run)
{
    struct progress progress = {run->iterations, 0};
    uv_work_t *requests = calloc((size_t)run->arg, sizeof *requests);
    uv_loop_t loop;
    MICRO_CHECK(requests && uv_loop_init(&loop) == 0);
    loop.data = &progress;
    micro_start(run);
    for (int64_t i = 0; i < run->arg && progress.unstarted-- > 0; i++)
        MICRO_CHECK(uv_queue_work(&loop, &requests[i], do_nothing, start_next_job) == 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    micro_stop(run);
    MICRO_CHECK(progress.finished == run->iterations && uv_loop_close(&loop) == 0);
    free(requests);
}

MICRO_CASE(.workload = "post/threads", .rival = "libuv", .run = posts_from_threads,
           .args = {PRODUCER_COUNTS}, .iterations = THREADED_POSTS);
MICRO_CASE(.workload = "post/self", .rival = "libuv", .run = posts_to_self, .args = {BURST_SIZES});
MICRO_CASE(.workload = "worker/round-trip", .rival = "libuv", .run = round_trips,
           .args = {WINDOW_SIZES});
MICRO_CASE(.workload = "job", .rival = "libuv", .run = jobs, .args = {WINDOW_SIZES});
