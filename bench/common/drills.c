/* The jobs that make their own load, written once so that every loop does the same work. */
#include "bench/common/job.h"

#include "bench/common/clock.h"
#include "bench/common/cores.h"
#include "bench/common/pattern.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t random_state = 1;

/* Timers */

enum { LONG_DELAY_MS = 30000, SHORT_DELAY_MS = 4 };

size_t job_timers_fired;

static size_t cycle_timers(void *arg)
{
    const struct job_timer_calls *calls = arg;
    for (size_t i = 0; i < job.count; i++)
        calls->start(i, LONG_DELAY_MS + random_below(&random_state, LONG_DELAY_MS));
    for (size_t i = 0; i < job.count; i++)
        calls->restart(i, LONG_DELAY_MS + random_below(&random_state, LONG_DELAY_MS));
    for (size_t i = 0; i < job.count; i++)
        calls->cancel(i);
    for (size_t i = 0; i < job.count; i++)
        calls->start(i, 1 + random_below(&random_state, SHORT_DELAY_MS));

    /* With every timer due, the run costs their expiry and no sleeping. */
    sleep_ns(SHORT_DELAY_MS * MILLISECOND);
    job_timers_fired = 0;
    calls->run();
    if (job_timers_fired != job.count)
        job_fail("timers", "the wrong number fired");
    return job.count;
}

void job_timers(const struct job_timer_calls *calls)
{
    struct job_timer_calls copy = *calls;
    job_repeat(cycle_timers, &copy);
}

static size_t time_one_timer(void *arg)
{
    int64_t (**wait)(int64_t) = arg;
    int64_t delay = MILLISECOND + random_below(&random_state, 1000) * MICROSECOND;
    int64_t due = now_ns() + delay;
    printf("sample %" PRId64 "\n", (*wait)(delay)-due);
    return 1;
}

void job_lateness(int64_t (*wait)(int64_t delay_ns))
{
    job_repeat(time_one_timer, &wait);
}

/* Posts */

static struct {
    void *(*produce)(void *unused);
    void (*run)(void);
    size_t cores;
} posting;

/* On a cache line of its own, which the producer never touches. */
static struct {
    _Alignas(128) uintptr_t count;
} arrived;

int job_post_arrived(uintptr_t number)
{
    if (number != arrived.count++)
        job_fail("posts", "one arrived out of order");
    return arrived.count == JOB_POSTS;
}

static size_t post_batch(void *unused)
{
    pthread_t producer;
    arrived.count = 0;
    int error = pthread_create(&producer, NULL, posting.produce, unused);
    if (error)
        job_fail("pthread_create", strerror(error));
    /* Left to itself, the scheduler would run so short-lived a producer on the loop's core. */
    if (posting.cores > 1)
        cores_pin(producer, (struct cores){1, posting.cores - 1});
    posting.run();
    pthread_join(producer, NULL);
    if (arrived.count != JOB_POSTS)
        job_fail("posts", "some never arrived");
    return JOB_POSTS;
}

void job_posts(void *(*produce)(void *unused), void (*run)(void))
{
    posting.produce = produce;
    posting.run = run;
    posting.cores = cores_find();
    cores_pin(pthread_self(), (struct cores){0, 1});
    job_repeat(post_batch, NULL);
}

/* Files */

enum { FILE_BYTES = 4 << 20, READS_PER_SLOT = 16 };

static struct {
    void (*start)(struct job_read *read);
    void (*run)(void);
    struct job_read *reads;
    size_t blocks, unstarted, finished;
} reading;

static int make_patterned_file(size_t size)
{
    const char *directory = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/rota-bench-XXXXXX", directory ? directory : "/tmp");
    int fd = mkstemp(path);
    if (fd < 0)
        job_fail(path, strerror(errno));
    unlink(path);
    for (size_t written = 0; written < size;) {
        ssize_t count = write(fd, pattern_at(written), PATTERN_SPAN);
        if (count < 0)
            job_fail(path, strerror(errno));
        written += count;
    }
    return fd;
}

static void start_read(struct job_read *read)
{
    reading.unstarted--;
    read->offset = random_below(&random_state, (uint32_t)reading.blocks) * job.size;
    reading.start(read);
}

void job_read_done(struct job_read *read, const char *data, int64_t size)
{
    if (size != (int64_t)job.size || !pattern_matches(read->offset, data, job.size))
        job_fail("files", "a read failed or gave the wrong bytes");
    reading.finished++;
    if (reading.unstarted)
        start_read(read);
}

static size_t read_batch(void *unused)
{
    (void)unused;
    reading.unstarted = job.depth * READS_PER_SLOT;
    reading.finished = 0;
    for (size_t i = 0; i < job.depth; i++)
        start_read(&reading.reads[i]);
    reading.run();
    return reading.finished;
}

void job_files(void (*start)(struct job_read *read), void (*run)(void))
{
    reading.start = start;
    reading.run = run;
    reading.blocks = FILE_BYTES / job.size + 1;
    reading.reads = job_allocate(job.depth, sizeof *reading.reads);
    int fd = make_patterned_file(reading.blocks * job.size);
    for (size_t i = 0; i < job.depth; i++)
        reading.reads[i] = (struct job_read){fd, .buffer = job_allocate(1, job.size), .index = i};
    job_repeat(read_batch, NULL);
}
