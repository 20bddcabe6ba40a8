#include "timer_work.h"

#include <stdlib.h>

enum { FEWEST_ITEMS = 10000, IDLE_LIMIT_MS = 60000, MILLISECOND = 1000000 };

struct timers {
    const struct timer_driver *driver;
    void *loop;
    char *objects;
    uint32_t *shuffled;
    uint32_t count;
    uint64_t random;
};

static int64_t fired;
static int64_t fired_at_ns;
static bool stamping;

void timer_fired(void)
{
    fired++;
    if (stamping)
        fired_at_ns = micro_now_ns();
}

static uint32_t random_below(struct timers *timers, uint32_t limit)
{
    timers->random = timers->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((timers->random >> 32) * limit >> 32);
}

static void *timer_at(const struct timers *timers, uint32_t index)
{
    return timers->objects + index * timers->driver->timer_size;
}

static struct timers make_timers(const struct timer_driver *driver, void *loop, int64_t count)
{
    struct timers timers = {.driver = driver, .loop = loop, .count = (uint32_t)count};
    timers.objects = calloc(timers.count, driver->timer_size);
    timers.shuffled = calloc(timers.count, sizeof *timers.shuffled);
    MICRO_CHECK(timers.objects && timers.shuffled);
    for (uint32_t i = 0; i < timers.count; i++) {
        uint32_t other = random_below(&timers, i + 1);
        timers.shuffled[i] = timers.shuffled[other];
        timers.shuffled[other] = i;
        if (driver->prepare)
            driver->prepare(loop, timer_at(&timers, i));
    }
    return timers;
}

static void free_timers(struct timers *timers)
{
    for (uint32_t i = 0; timers->driver->retire && i < timers->count; i++)
        timers->driver->retire(timers->loop, timer_at(timers, i));
    timers->driver->run(timers->loop);
    free(timers->objects);
    free(timers->shuffled);
}

static void start_all(struct timers *timers, int shortest_ms, uint32_t spread_ms)
{
    for (uint32_t i = 0; i < timers->count; i++)
        timers->driver->start(timers->loop, timer_at(timers, i),
                              shortest_ms + (int)random_below(timers, spread_ms));
}

/* Spins, since a sleep would leave the caches and the processor cold. */
static void wait_ns(int64_t duration)
{
    for (int64_t end = micro_now_ns() + duration; micro_now_ns() < end;)
        continue;
}

static int64_t lap(int64_t *mark)
{
    int64_t before = *mark;
    *mark = micro_now_ns();
    return *mark - before;
}

/* Cancelling and expiry each need a start. The dearer one counts, in case a library leaves some of
 * the work of cancelling to it. */
static int64_t time_each_operation(struct timers *timers, uint32_t spread_ms)
{
    const struct timer_driver *driver = timers->driver;
    int64_t mark = micro_now_ns();
    start_all(timers, 1, spread_ms);
    int64_t first_start = lap(&mark);
    for (uint32_t i = 0; i < timers->count; i++)
        driver->restart(timers->loop, timer_at(timers, timers->shuffled[i]),
                        1 + (int)random_below(timers, spread_ms));
    int64_t restart = lap(&mark);
    for (uint32_t i = 0; i < timers->count; i++)
        driver->cancel(timers->loop, timer_at(timers, timers->shuffled[i]));
    int64_t cancel = lap(&mark);
    start_all(timers, 1, spread_ms);
    int64_t second_start = lap(&mark);

    wait_ns((int64_t)(spread_ms + 1) * MILLISECOND);
    fired = 0;
    lap(&mark);
    driver->run(timers->loop);
    int64_t expiry = lap(&mark);
    MICRO_CHECK(fired == timers->count);
    return (first_start > second_start ? first_start : second_start) + restart + cancel + expiry;
}

void timer_lifecycle(struct micro *run, const struct timer_driver *driver, void *loop)
{
    struct timers timers = make_timers(driver, loop, run->arg);
    /* A first round lets the library grow its tables. */
    time_each_operation(&timers, 1);

    /* Wider than the time that starting them takes, so that deadlines come in no order. */
    uint32_t spread_ms = 8 + timers.count / 5000;
    int64_t total_ns = 0;
    int64_t items = 0;
    for (; items < FEWEST_ITEMS; items += run->arg)
        total_ns += time_each_operation(&timers, spread_ms);
    micro_set_figure(run, (double)total_ns / (double)items);
    free_timers(&timers);
}

void timer_restarts(struct micro *run, const struct timer_driver *driver, void *loop)
{
    struct timers timers = make_timers(driver, loop, run->arg);
    start_all(&timers, IDLE_LIMIT_MS, 1);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        driver->restart(loop, timer_at(&timers, random_below(&timers, timers.count)),
                        IDLE_LIMIT_MS);
    micro_stop(run);
    for (uint32_t i = 0; i < timers.count; i++)
        driver->cancel(loop, timer_at(&timers, i));
    free_timers(&timers);
}

void timer_lateness(struct micro *run, const struct timer_driver *driver, void *loop)
{
    struct timers timers = make_timers(driver, loop, 1);
    double *samples = calloc((size_t)run->iterations, sizeof *samples);
    MICRO_CHECK(samples);
    stamping = true;
    for (int64_t i = 0; i < run->iterations; i++) {
        int delay_ms = 2 + (int)(i % 3);
        int64_t due_ns = micro_now_ns() + (int64_t)delay_ms * MILLISECOND;
        driver->start(loop, timers.objects, delay_ms);
        /* Work that follows the start, so that the wait is no whole number of milliseconds. */
        wait_ns(random_below(&timers, MILLISECOND));
        driver->run(loop);
        /* Firing early is a miss too. */
        samples[i] = (double)llabs(fired_at_ns - due_ns);
    }
    stamping = false;
    micro_set_figure(run, micro_median(samples, (size_t)run->iterations));
    free(samples);
    free_timers(&timers);
}
