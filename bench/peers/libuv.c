/* libuv: timers, posts and file reads. Its servers are in libuv-net.c. */
#include "bench/peers/libuv.h"

#include "bench/common/clock.h"

#include <stdio.h>

static uv_loop_t *loop;

void libuv_check(int result, const char *what)
{
    if (result < 0)
        job_fail(what, uv_strerror(result));
}

static void run_loop(void)
{
    uv_run(loop, UV_RUN_DEFAULT);
}

/* Timers. The time is updated at each start, or they would count from the start of the turn. */

static uv_timer_t *timers;
static int64_t fired_at;

static void make_timers(size_t count)
{
    loop = uv_default_loop();
    timers = job_allocate(count, sizeof *timers);
    for (size_t i = 0; i < count; i++)
        uv_timer_init(loop, &timers[i]);
}

static void count_timer(uv_timer_t *timer)
{
    (void)timer;
    job_timers_fired++;
}

static void start_timer(size_t index, unsigned delay_ms)
{
    uv_update_time(loop);
    uv_timer_start(&timers[index], count_timer, delay_ms, 0);
}

static void cancel_timer(size_t index)
{
    uv_timer_stop(&timers[index]);
}

static void run_timers(void)
{
    make_timers(job.count);
    job_timers(&(struct job_timer_calls){start_timer, start_timer, cancel_timer, run_loop});
}

static void note_time(uv_timer_t *timer)
{
    (void)timer;
    fired_at = now_ns();
}

static int64_t wait_for_timer(int64_t delay_ns)
{
    uv_update_time(loop);
    uv_timer_start(timers, note_time, (delay_ns + MILLISECOND - 1) / MILLISECOND, 0);
    run_loop();
    return fired_at;
}

static void run_lateness(void)
{
    make_timers(1);
    job_lateness(wait_for_timer);
}

/* Posts: a locked array that the loop swaps for an empty one, and a wake-up when it was empty. */

struct post {
    int (*fn)(uintptr_t arg);
    uintptr_t arg;
};

static struct {
    uv_async_t wake;
    uv_mutex_t lock;
    struct post *filling, *spare;
    size_t count;
} mailbox;

static void *produce(void *unused)
{
    for (uintptr_t number = 0; number < JOB_POSTS; number++) {
        uv_mutex_lock(&mailbox.lock);
        bool was_empty = mailbox.count == 0;
        mailbox.filling[mailbox.count++] = (struct post){job_post_arrived, number};
        uv_mutex_unlock(&mailbox.lock);
        if (was_empty)
            uv_async_send(&mailbox.wake);
    }
    return unused;
}

static void consume(uv_async_t *wake)
{
    uv_mutex_lock(&mailbox.lock);
    struct post *posts = mailbox.filling;
    size_t count = mailbox.count;
    mailbox.filling = mailbox.spare;
    mailbox.spare = posts;
    mailbox.count = 0;
    uv_mutex_unlock(&mailbox.lock);
    for (size_t i = 0; i < count; i++)
        if (posts[i].fn(posts[i].arg))
            uv_stop(wake->loop);
}

static void run_posts(void)
{
    loop = uv_default_loop();
    mailbox.filling = job_allocate(JOB_POSTS, sizeof(struct post));
    mailbox.spare = job_allocate(JOB_POSTS, sizeof(struct post));
    libuv_check(uv_mutex_init(&mailbox.lock), "uv_mutex_init");
    libuv_check(uv_async_init(loop, &mailbox.wake, consume), "uv_async_init");
    job_posts(produce, run_loop);
}

/* Files */

static uv_fs_t *requests;

static void on_file_read(uv_fs_t *request)
{
    struct job_read *read = request->data;
    ssize_t size = request->result;
    uv_fs_req_cleanup(request);
    job_read_done(read, read->buffer, size);
}

static void start_read(struct job_read *read)
{
    uv_fs_t *request = &requests[read->index];
    uv_buf_t buffer = uv_buf_init(read->buffer, (unsigned)job.size);
    request->data = read;
    libuv_check(
        uv_fs_read(loop, request, read->fd, &buffer, 1, (int64_t)read->offset, on_file_read),
        "uv_fs_read");
}

static void run_files(void)
{
    loop = uv_default_loop();
    requests = job_allocate(job.depth, sizeof *requests);
    job_files(start_read, run_loop);
}

int main(int argc, char **argv)
{
    static const struct job_handler handlers[] = {
        {"echo", peer_echo},
        {"pipeline", peer_pipeline},
        {"batched", peer_batched},
        {"fanout", peer_fanout},
        {"udp", libuv_udp},
        {"timers", run_timers},
        {"lateness", run_lateness},
        {"posts", run_posts},
        {"files", run_files},
#ifdef HAVE_OPENSSL
        {"tls", secure_serve},
#endif
        {"threads"},
        {"work"},
        {0},
    };
    char version[32];
    snprintf(version, sizeof version, "libuv %s", uv_version_string());
    return job_main(argc, argv, version, NULL, handlers);
}
