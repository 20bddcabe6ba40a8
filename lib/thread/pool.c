/* The pool. The loop pushes jobs onto a lane's `submitted` stack without a lock. The lane's threads
 * move them to its queue a batch at a time, and add each finished job to the loop's inbox. */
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

/* The functions from here to serve() need the lane's mutex. */

static void queue_submitted(struct lane *lane)
{
    struct lifo submitted = notices_take_all(&lane->submitted);
    LIST_FOR_EACH (&submitted, struct job, notice.node, job) {
        ASSERT(job->lane == lane && !list_contains(&lane->queue, &job->node));
        list_append(&lane->queue, &job->node);
    }
}

/* NULL when the lane is closing. */
static struct job *next_job(struct lane *lane)
{
    while (!lane->closing) {
        if (!lane->queue.first) {
            rota__lane_delay_take(lane);
            queue_submitted(lane);
            lane->took_several = lane->queue.first != lane->queue.last;
        }
        struct job *job = LIST_OBJECT(list_take_first(&lane->queue), struct job, node);
        if (job) {
            ASSERT(job->lane == lane && !job->withdrawn);
            lane->jobs_counted++;
            return job;
        }
        rota__lane_wait_for_work(lane);
    }
    return NULL;
}

static void *serve(void *arg)
{
    struct lane *lane = arg;
    struct job *job = NULL;
    running_job = &job;
    pthread_mutex_lock(&lane->mutex);
    lane->working++;
    while ((job = next_job(lane)) != NULL) {
        rota__lane_unlock_and_wake(lane);
        job->result = job->work(job);
        rota__inbox_add(lane->inbox, &job->notice);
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
    ASSERT(job->lane == lane && !job->withdrawn);
    list_remove(&lane->queue, &job->node);
    job->result = -ECANCELED;
    job->withdrawn = true;
    rota__inbox_add(lane->inbox, &job->notice);
}

static void close_lane(struct lane *lane)
{
    pthread_mutex_lock(&lane->mutex);
    lane->closing = true;
    queue_submitted(lane);
    while (lane->queue.first)
        withdraw(lane, CONTAINER_OF(lane->queue.first, struct job, node));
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
            ASSERT(lane->unfinished_jobs == 0 && !lane->queue.first && lane->sleepers == 0);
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
    struct job *job = CONTAINER_OF(notice, struct job, notice);
    ASSERT(job->lane && job->lane->unfinished_jobs > 0);
    ASSERT(loop->outstanding >= job->lane->unfinished_jobs && loop->alive > 0);
    ASSERT_IF(job->withdrawn, job->result == -ECANCELED);
    job->lane->unfinished_jobs--;
    job->lane = NULL;
    loop->outstanding--;
    loop->alive--;
    job->done(loop, job, job->result);
    return 1;
}

int rota__job_start(rota_loop *loop, struct job *job, enum lane_name name)
{
    ASSERT(!job->lane && job->work && job->done);
    struct pool *pool;
    int error = find_pool(loop, &pool);
    if (error)
        return error;
    struct lane *lane = &pool->lanes[name];
    if (UNLIKELY(lane->thread_count < lane->thread_limit &&
                 lane->thread_count <= lane->unfinished_jobs)) {
        error = add_thread(loop, lane);
        if (lane->thread_count == 0)
            return error;
    }
    job->notice.read = job_returned;
    job->lane = lane;
    job->withdrawn = false;
    atomic_store_explicit(&job->unwanted, false, memory_order_relaxed);
    lane->unfinished_jobs++;
    loop->outstanding++;
    loop->alive++;
    if (notices_push(&lane->submitted, &job->notice) && atomic_load(&lane->needs_wake)) {
        pthread_mutex_lock(&lane->mutex);
        rota__lane_unlock_and_wake(lane);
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
    if (list_contains(&lane->queue, &job->node))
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
