/* When a lane's threads sleep and wake.
 *
 * At most one thread, the searcher, is on its way to look for work. If it finds more than one job
 * it wakes the next thread. So a burst costs the loop one system call, yet no job waits behind a
 * blocked one while a thread sleeps.
 *
 * The figures below are for empty jobs on two cores, from the job cases of rota-micro.
 */
#include "thread/lane.h"

#include "os/cpu.h"

enum { MOST_SPINS_SKIPPED = 255 };

#define SPIN_TIME (30 * MICROSECOND) /* about what it costs to sleep and be woken */
#define TAKE_INTERVAL (3 * MICROSECOND)
#define SHORT_JOB MICROSECOND
#define STANDBY_SLEEP (100 * MICROSECOND)

static bool needs_wake(const struct lane *lane)
{
    return lane->sleepers && !lane->has_searcher && !(lane->has_standby && lane->working);
}

static void start_counting(struct lane *lane)
{
    lane->counting_since = clock_now();
    lane->jobs_counted = 0;
}

/* The loop pushes a job and then reads `needs_wake`. A thread writes `needs_wake` and then looks at
 * `submitted`. So at least one of the two sees what the other did. */
static void publish_needs_wake(struct lane *lane)
{
    atomic_store(&lane->needs_wake, needs_wake(lane));
}

static bool has_work(struct lane *lane)
{
    return lane->queue.first || atomic_load(&lane->submitted);
}

void rota__lane_unlock_and_wake(struct lane *lane)
{
    bool wake = needs_wake(lane) && has_work(lane);
    if (wake) {
        start_counting(lane);
        lane->has_searcher = true;
        publish_needs_wake(lane);
    }
    pthread_mutex_unlock(&lane->mutex);
    if (wake)
        pthread_cond_signal(&lane->work_arrived);
}

static bool jobs_are_short(const struct lane *lane)
{
    int64_t worked = (clock_now() - lane->counting_since) * lane->working;
    return lane->working && worked < lane->jobs_counted * SHORT_JOB;
}

/* While jobs take less time than sharing them out, a thread that was woken leaves them to the
 * threads that are working. It sleeps briefly, and joins in once those fall behind or block.
 * Without this, a job takes 580 ns instead of 300 with 64 in flight, and 32 instead of 25 with
 * 1,000. */
static void stand_by(struct lane *lane)
{
    while (!lane->has_standby && !lane->closing && jobs_are_short(lane)) {
        start_counting(lane);
        lane->has_standby = true;
        publish_needs_wake(lane);
        pthread_mutex_unlock(&lane->mutex);
        struct timespec duration = to_timespec(STANDBY_SLEEP);
        nanosleep(&duration, NULL);
        pthread_mutex_lock(&lane->mutex);
        ASSERT(lane->has_standby);
        lane->has_standby = false;
    }
}

static void sleep_until_woken(struct lane *lane)
{
    ASSERT(lane->working > 0);
    lane->working--;
    lane->sleepers++;
    publish_needs_wake(lane);
    bool sleeps = !has_work(lane) && !lane->closing;
    if (sleeps) {
        pthread_cond_wait(&lane->work_arrived, &lane->mutex);
        lane->has_searcher = false;
    }
    ASSERT(lane->sleepers > 0);
    lane->sleepers--;
    if (sleeps)
        stand_by(lane);
    lane->working++;
    publish_needs_wake(lane);
}

static void spin_until_submitted(struct lane *lane)
{
    int64_t end = clock_now() + SPIN_TIME;
    while (!atomic_load_explicit(&lane->submitted, memory_order_relaxed) && clock_now() < end)
        cpu_relax();
}

/* Waking a thread takes far longer than a short job, so one thread spins for a moment before it
 * sleeps. Without this, a job takes 27 us instead of 3 with one in flight.
 *
 * Each spin that finds no job doubles the number of spins that are skipped. Without that, a job
 * that comes once a millisecond takes 89 us of processor time instead of 55. */
static void spin_for_work(struct lane *lane)
{
    if (lane->has_searcher || !lane->has_spare_core)
        return;
    if (lane->spins_to_skip) {
        lane->spins_to_skip--;
        return;
    }
    lane->has_searcher = true;
    publish_needs_wake(lane);
    pthread_mutex_unlock(&lane->mutex);
    spin_until_submitted(lane);
    bool failed = !atomic_load(&lane->submitted);
    pthread_mutex_lock(&lane->mutex);
    lane->has_searcher = false;
    publish_needs_wake(lane);
    lane->spins_to_skip = failed ? lane->skip_after_failure : 0;
    lane->skip_after_failure = failed ? SMALLER(2 * lane->spins_to_skip + 1, MOST_SPINS_SKIPPED)
                                      : lane->skip_after_failure / 2;
}

void rota__lane_wait_for_work(struct lane *lane)
{
    spin_for_work(lane);
    sleep_until_woken(lane);
}

/* Each take costs the loop a cache miss on its next push, so during a burst takes are spaced out.
 * Without this, a job takes 31 to 41 ns instead of 25 with 1,000 in flight. It is a loss with 64 in
 * flight, where a job would take 90 to 240 ns instead of 300. */
void rota__lane_delay_take(struct lane *lane)
{
    int64_t end = lane->taken_at + TAKE_INTERVAL;
    int64_t now = clock_now();
    if (now < end && lane->took_several && lane->has_spare_core) {
        pthread_mutex_unlock(&lane->mutex);
        while ((now = clock_now()) < end)
            cpu_relax();
        pthread_mutex_lock(&lane->mutex);
    }
    lane->taken_at = now;
}
