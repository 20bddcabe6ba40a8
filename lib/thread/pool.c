/* The pool. The loop pushes jobs onto a lane's pile without a lock; the lane's threads move the
 * pile to a queue a batch at a time, and leave each finished job in the loop's inbox.
 *
 * At most one thread is on its way to look for work. When it finds more than it can take it rouses
 * the next, so a burst costs the loop one system call, yet no job waits behind a blocked one while
 * a thread sleeps.
 *
 * Waking a thread takes far longer than a short job, so while jobs come close together one thread
 * stays up for the next. And jobs that take less time than sharing them out are left to the threads
 * that are at work, while a lookout naps and checks that they are still getting through them.
 */
#include "thread/pool.h"

#include "backends/os/cpu.h"
#include "base/options.h"
#include "core/handle.h"

enum { DEFAULT_THREADS = 4, MOST_VIGILS_SKIPPED = 255 };

/* About what it costs to sleep and be woken. */
#define VIGIL (30 * MICROSECOND)
#define TRIVIAL_JOB MICROSECOND
#define LOOKOUT_NAP (100 * MICROSECOND)

struct lane {
    /* The loop's. */
    pthread_t *threads;
    unsigned thread_count;
    unsigned thread_limit;
    size_t jobs_out;

    char apart_from_loop[CACHE_LINE];
    notice_pile submitted;
    atomic_bool unattended; /* a thread sleeps, and none is on its way */

    char apart_from_pile[CACHE_LINE];
    pthread_mutex_t mutex;
    pthread_cond_t work_arrived;
    struct job *first;
    struct job *last;
    unsigned sleepers;
    unsigned at_work; /* neither asleep nor the lookout */
    bool has_lookout;
    int64_t counting_since;
    int64_t jobs_counted;
    bool rousing; /* a thread is on its way, or keeping a vigil */
    bool has_spare_core;
    unsigned vigils_to_skip;
    unsigned skip_after_failure;
    atomic_bool closing;
    struct inbox *inbox;
    char apart_from_next[CACHE_LINE];
};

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

static bool is_unattended(const struct lane *lane)
{
    return lane->sleepers && !lane->rousing && !(lane->has_lookout && lane->at_work);
}

static void start_counting(struct lane *lane)
{
    lane->counting_since = clock_now();
    lane->jobs_counted = 0;
}

/* The loop pushes and then reads `unattended`; threads write it and then look at the pile. So one
 * of the two always sees the other. */
static void publish_attendance(struct lane *lane)
{
    atomic_store(&lane->unattended, is_unattended(lane));
}

static bool has_work(struct lane *lane)
{
    return lane->first || atomic_load(&lane->submitted);
}

/* Releases the mutex, having sent for a thread if there is work for one. */
static void unlock_and_rouse(struct lane *lane)
{
    bool rouse = is_unattended(lane) && has_work(lane);
    if (rouse) {
        start_counting(lane);
        lane->rousing = true;
        publish_attendance(lane);
    }
    pthread_mutex_unlock(&lane->mutex);
    if (rouse)
        pthread_cond_signal(&lane->work_arrived);
}

static bool jobs_are_trivial(const struct lane *lane)
{
    int64_t worked = (clock_now() - lane->counting_since) * lane->at_work;
    return lane->at_work && worked < lane->jobs_counted * TRIVIAL_JOB;
}

static void look_out(struct lane *lane)
{
    while (!lane->has_lookout && !lane->closing && jobs_are_trivial(lane)) {
        start_counting(lane);
        lane->has_lookout = true;
        publish_attendance(lane);
        pthread_mutex_unlock(&lane->mutex);
        struct timespec nap = to_timespec(LOOKOUT_NAP);
        nanosleep(&nap, NULL);
        pthread_mutex_lock(&lane->mutex);
        lane->has_lookout = false;
    }
}

static void sleep_until_roused(struct lane *lane)
{
    lane->at_work--;
    lane->sleepers++;
    publish_attendance(lane);
    bool sleeps = !has_work(lane) && !lane->closing;
    if (sleeps) {
        pthread_cond_wait(&lane->work_arrived, &lane->mutex);
        lane->rousing = false;
    }
    lane->sleepers--;
    if (sleeps)
        look_out(lane);
    lane->at_work++;
    publish_attendance(lane);
}

static void spin_until_submitted(struct lane *lane)
{
    int64_t end = clock_now() + VIGIL;
    while (!atomic_load_explicit(&lane->submitted, memory_order_relaxed) && clock_now() < end)
        cpu_relax();
}

/* Each vigil that is kept in vain doubles the number that are skipped, so sparse jobs and a crowded
 * machine pay next to nothing for them. */
static void keep_vigil(struct lane *lane)
{
    if (lane->rousing || !lane->has_spare_core)
        return;
    if (lane->vigils_to_skip) {
        lane->vigils_to_skip--;
        return;
    }
    lane->rousing = true;
    publish_attendance(lane);
    pthread_mutex_unlock(&lane->mutex);
    spin_until_submitted(lane);
    bool in_vain = !atomic_load(&lane->submitted);
    pthread_mutex_lock(&lane->mutex);
    lane->rousing = false;
    publish_attendance(lane);
    lane->vigils_to_skip = in_vain ? lane->skip_after_failure : 0;
    lane->skip_after_failure = in_vain ? SMALLER(2 * lane->vigils_to_skip + 1, MOST_VIGILS_SKIPPED)
                                       : lane->skip_after_failure / 2;
}

/* NULL when the lane is closing. */
static struct job *next_job(struct lane *lane)
{
    while (!lane->closing) {
        if (!lane->first)
            queue_submitted(lane);
        struct job *job = lane->first;
        if (job) {
            unqueue(lane, job);
            lane->jobs_counted++;
            return job;
        }
        keep_vigil(lane);
        sleep_until_roused(lane);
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
        unlock_and_rouse(lane);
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
        unlock_and_rouse(lane);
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
