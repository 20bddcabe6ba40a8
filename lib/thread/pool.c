/* The pool. The loop pushes jobs onto a lane's pile without a lock; the lane's threads move the
 * pile to a queue a batch at a time, and leave each finished job in the loop's inbox. */
#include "thread/pool.h"

#include "base/options.h"
#include "core/handle.h"
#include "os/cpu.h"
#include "thread/lane.h"

enum { DEFAULT_THREADS = 4 };

struct pool {
    struct lane lanes[LANES];
};

static _Thread_local struct job *const *running_job;

static struct job *job_of(struct notice *notice)
{
    return (struct job *)notice;
}

/* The functions from here to serve() need the lane's mutex. */

static void queue_submitted(struct lane *lane)
{
    struct job *job = job_of(pile_take(&lane->submitted));
    if (lane->last)
        lane->last->notice.next = (struct notice *)job;
    else
        lane->first = job;
    for (; job; job = job_of(job->notice.next)) {
        job->earlier = lane->last;
        job->queued = true;
        lane->last = job;
    }
}

static void unqueue(struct lane *lane, struct job *job)
{
    struct job *later = job_of(job->notice.next);
    if (job->earlier)
        job->earlier->notice.next = job->notice.next;
    else
        lane->first = later;
    *(later ? &later->earlier : &lane->last) = job->earlier;
    job->queued = false;
}

/* NULL when the lane is closing. */
static struct job *next_job(struct lane *lane)
{
    while (!lane->closing) {
        if (!lane->first) {
            rota__lane_let_jobs_gather(lane);
            queue_submitted(lane);
            lane->took_several = lane->first != lane->last;
        }
        struct job *job = lane->first;
        if (job) {
            unqueue(lane, job);
            lane->jobs_counted++;
            return job;
        }
        rota__lane_rest(lane);
    }
    return NULL;
}

static void *serve(void *arg)
{
    struct lane *lane = arg;
    struct job *job = NULL;
    running_job = &job;
    rota__cpu_unpin();
    pthread_mutex_lock(&lane->mutex);
    lane->at_work++;
    while ((job = next_job(lane)) != NULL) {
        rota__lane_unlock_and_rouse(lane);
        job->result = job->work(job);
        rota__inbox_leave(lane->inbox, &job->notice);
        pthread_mutex_lock(&lane->mutex);
    }
    pthread_mutex_unlock(&lane->mutex);
    running_job = NULL;
    return NULL;
}

static int open_pool(rota_loop *loop, void *state)
{
    struct pool *pool = state;
    struct inbox *inbox;
    int error = rota__inbox_open(loop, &inbox);
    if (error)
        return error;
    unsigned cores = rota__cpu_count();
    for (int i = 0; i < LANES; i++) {
        pool->lanes[i] = (struct lane){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                       .work_arrived = PTHREAD_COND_INITIALIZER,
                                       .thread_limit = DEFAULT_THREADS,
                                       .has_spare_core = cores > 1,
                                       .inbox = inbox};
    }
    pool->lanes[LANE_PROGRAM].thread_limit = SMALLER(LARGER(cores, DEFAULT_THREADS), MAX_THREADS);
    return 0;
}

/* Needs the lane's mutex. */
static void withdraw(struct lane *lane, struct job *job)
{
    unqueue(lane, job);
    job->result = -ECANCELED;
    job->withdrawn = true;
    rota__inbox_leave(lane->inbox, &job->notice);
}

static void close_lane(struct lane *lane)
{
    pthread_mutex_lock(&lane->mutex);
    lane->closing = true;
    queue_submitted(lane);
    while (lane->first)
        withdraw(lane, lane->first);
    pthread_cond_broadcast(&lane->work_arrived);
    pthread_mutex_unlock(&lane->mutex);
}

static void cancel_pool(rota_loop *loop, void *state)
{
    struct pool *pool = state;
    if (loop_is_forked(loop))
        return;
    for (int i = 0; i < LANES; i++)
        close_lane(&pool->lanes[i]);
    for (struct lane *lane = pool->lanes; lane < pool->lanes + LANES; lane++) {
        for (unsigned i = 0; i < lane->thread_count; i++)
            pthread_join(lane->threads[i], NULL);
    }
}

static void close_pool(rota_loop *loop, void *state)
{
    struct pool *pool = state;
    for (struct lane *lane = pool->lanes; lane < pool->lanes + LANES; lane++) {
        rota__memory_free(&loop->memory, lane->threads);
        /* In a forked child these still count the parent's threads as users. */
        if (!loop_is_forked(loop)) {
            pthread_cond_destroy(&lane->work_arrived);
            pthread_mutex_destroy(&lane->mutex);
        }
    }
}

static struct kind pool_kind = {
    .state_size = sizeof(struct pool),
    .open = open_pool,
    .cancel = cancel_pool,
    .close = close_pool,
};

static inline int find_pool(rota_loop *loop, struct pool **pool)
{
    int error = loop_check(loop);
    if (!error && UNLIKELY(!part_find(loop, &pool_kind)))
        error = rota__part_open(loop, &pool_kind, NULL);
    if (!error)
        *pool = part_state(loop, &pool_kind);
    return error;
}

static COLD int add_thread(rota_loop *loop, struct lane *lane)
{
    size_t size = (lane->thread_count + 1) * sizeof *lane->threads;
    pthread_t *threads = rota__memory_resize(&loop->memory, lane->threads, size);
    if (!threads)
        return -ENOMEM;
    lane->threads = threads;
    int error = rota__thread_start(&threads[lane->thread_count], serve, lane);
    lane->thread_count += !error;
    return error;
}

static size_t job_returned(rota_loop *loop, struct notice *notice)
{
    struct job *job = job_of(notice);
    job->lane->jobs_out--;
    job->lane = NULL;
    loop->outstanding--;
    loop->alive--;
    job->done(loop, job, job->result);
    return 1;
}

int rota__job_start(rota_loop *loop, struct job *job, enum lane_name name)
{
    struct pool *pool;
    int error = find_pool(loop, &pool);
    if (error)
        return error;
    struct lane *lane = &pool->lanes[name];
    if (UNLIKELY(lane->thread_count < lane->thread_limit && lane->thread_count <= lane->jobs_out)) {
        error = add_thread(loop, lane);
        if (lane->thread_count == 0)
            return error;
    }
    job->notice.read = job_returned;
    job->lane = lane;
    job->withdrawn = false;
    atomic_store_explicit(&job->unwanted, false, memory_order_relaxed);
    lane->jobs_out++;
    loop->outstanding++;
    loop->alive++;
    if (pile_push(&lane->submitted, &job->notice) && atomic_load(&lane->unattended)) {
        pthread_mutex_lock(&lane->mutex);
        rota__lane_unlock_and_rouse(lane);
    }
    return 0;
}

bool rota__job_cancel(rota_loop *loop, struct job *job)
{
    struct lane *lane = job->lane;
    if (!lane || loop_is_forked(loop))
        return false;
    job->unwanted = true;
    pthread_mutex_lock(&lane->mutex);
    queue_submitted(lane);
    if (job->queued)
        withdraw(lane, job);
    pthread_mutex_unlock(&lane->mutex);
    return job->withdrawn;
}

bool rota_job_should_stop(void)
{
    const struct job *job = running_job ? *running_job : NULL;
    return job && (job->unwanted || job->lane->closing);
}

int rota_pool_configure(rota_loop *loop, const rota_pool_options *options)
{
    if (!options || options->job_threads > MAX_THREADS || options->file_threads > MAX_THREADS)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct pool *pool;
    int error = find_pool(loop, &pool);
    if (error)
        return error;
    struct lane *jobs = &pool->lanes[LANE_PROGRAM];
    struct lane *files = &pool->lanes[LANE_FILES];
    if ((options->job_threads && jobs->thread_count) ||
        (options->file_threads && files->thread_count))
        return -EBUSY;
    jobs->thread_limit = OR_DEFAULT(options->job_threads, jobs->thread_limit);
    files->thread_limit = OR_DEFAULT(options->file_threads, files->thread_limit);
    return 0;
}
