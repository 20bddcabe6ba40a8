/* When a lane's threads sleep and wake.
 *
 * At most one thread is on its way to look for work. When it finds more than it can take it rouses
 * the next, so a burst costs the loop one system call, yet no job waits behind a blocked one while
 * a thread sleeps.
 *
 * Waking a thread takes far longer than a short job, so while jobs come close together one thread
 * stays up for the next. And jobs that take less time than sharing them out are left to the threads
 * that are at work, while a lookout naps and checks that they are still getting through them.
 */
#include "thread/lane.h"

#include "os/cpu.h"

enum { MOST_VIGILS_SKIPPED = 255 };

#define VIGIL (30 * MICROSECOND) /* about what it costs to sleep and be woken */
#define GATHERING (3 * MICROSECOND)
#define TRIVIAL_JOB MICROSECOND
#define LOOKOUT_NAP (100 * MICROSECOND)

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

void rota__lane_unlock_and_rouse(struct lane *lane)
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

void rota__lane_rest(struct lane *lane)
{
    keep_vigil(lane);
    sleep_until_roused(lane);
}

void rota__lane_let_jobs_gather(struct lane *lane)
{
    int64_t end = lane->gathered_at + GATHERING;
    int64_t now = clock_now();
    if (now < end && lane->took_several && lane->has_spare_core) {
        pthread_mutex_unlock(&lane->mutex);
        while ((now = clock_now()) < end)
            cpu_relax();
        pthread_mutex_lock(&lane->mutex);
    }
    lane->gathered_at = now;
}
