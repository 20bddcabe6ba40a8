/* Echoes, keeps a million timers going, takes posts from a thread, and watches its own size. */
#include "soak.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    TIMERS = 1000000,
    GRID_NS = 10000000,
    LONGEST_TIMER_GRIDS = 2000,
    POSTS_PER_BURST = 200,
    BURST_PERIOD_NS = 10000000,
    GRACE_S = 120,
    /* Resident memory may wander by this much, and the spike must stand well clear of it. */
    MEMORY_SLACK_KIB = 16 * 1024,
    LEAST_SPIKE_KIB = 100 * 1024,
    /* Connections that are being replaced when a sample is taken. */
    CHURN_SLACK = 200,
};

static const struct plan *plan;
static int64_t timer_deadlines[TIMERS];
static rota_timer timers[TIMERS];
static rota_listener listeners[2];
static rota_timer sampler;
static atomic_bool finished;
static bool client_gone;
static int open_streams;
static int descriptors_at_rest;
static long baseline_kib, peak_kib;
static uint64_t timers_fired, posts_run;

static long resident_kib(void)
{
    char text[128];
    char *resident;
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    strtol(text, &resident, 10);
    return strtol(resident, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    EXPECT(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* Connections */

static void on_open(rota_stream stream, void *arg)
{
    (void)stream, (void)arg;
    open_streams++;
}

static size_t echo(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    EXPECT(rota_stream_write(stream, data, size) >= 0);
    return size;
}

static void echo_the_rest(rota_stream stream, const char *rest, size_t size, void *arg)
{
    echo(stream, rest, size, arg);
    EXPECT(rota_stream_close(stream) == 0);
}

static void finish_if_alone(void)
{
    if (!client_gone || open_streams > 0)
        return;
    finished = true;
    for (size_t i = 0; i < TIMERS; i++)
        EXPECT(rota_timer_cancel(timers[i]) == 0);
    EXPECT(rota_timer_cancel(sampler) == 0);
    EXPECT(rota_listener_close(listeners[0]) == 0 && rota_listener_close(listeners[1]) == 0);
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)unsent, (void)arg;
    EXPECT(status == 0 || status == -ECONNRESET || status == -EPIPE);
    open_streams--;
    finish_if_alone();
}

static rota_address_text start_listening(rota_loop *loop, bool hoards)
{
    rota_listener_options options = {
        {on_open, hoards ? NULL : echo, hoards ? echo_the_rest : NULL, .on_close = on_close}};
    rota_address address;
    EXPECT(rota_listen(loop, "127.0.0.1:0", &options, NULL, &listeners[hoards]) == 0);
    EXPECT(rota_listener_address(listeners[hoards], &address) == 0);
    return rota_address_format(&address);
}

/* Timers and posts */

static void on_timer(rota_loop *loop, void *arg);

static void start_timer(rota_loop *loop, size_t index)
{
    /* Deadlines fall on a grid, or waking for each would take most of a core. */
    int64_t now = rota_now(loop).ns;
    timer_deadlines[index] = (now / GRID_NS + 1 + (int64_t)choose(LONGEST_TIMER_GRIDS)) * GRID_NS;
    rota_duration delay = {timer_deadlines[index] - now};
    EXPECT(rota_timer_start(loop, delay, on_timer, &timers[index], &timers[index]) == 0);
}

static void on_timer(rota_loop *loop, void *arg)
{
    size_t index = (size_t)((rota_timer *)arg - timers);
    int64_t lateness = rota_now(loop).ns - timer_deadlines[index];
    EXPECT(lateness >= 0 && lateness < rota_seconds(GRACE_S).ns);
    timers_fired++;
    start_timer(loop, index);
}

/* Each post also cancels a timer, and replaces it. */
static void on_post(rota_loop *loop, void *number)
{
    EXPECT((uintptr_t)number == (uintptr_t)posts_run++);
    if (finished)
        return;
    size_t index = choose(TIMERS);
    EXPECT(timer_deadlines[index] > rota_now(loop).ns - rota_seconds(GRACE_S).ns);
    EXPECT(rota_timer_cancel(timers[index]) == 0);
    start_timer(loop, index);
}

static void *keep_posting(void *sender)
{
    uintptr_t posted = 0;
    while (!finished) {
        for (int i = 0; i < POSTS_PER_BURST; i++)
            EXPECT(rota_post(sender, on_post, (void *)posted++) == 0);
        nanosleep(&(struct timespec){0, BURST_PERIOD_NS}, NULL);
    }
    rota_sender_release(sender);
    return (void *)posted;
}

/* Measuring */

static void note_peak(rota_loop *loop, void *arg)
{
    (void)loop, (void)arg;
    long now = resident_kib();
    peak_kib = now > peak_kib ? now : peak_kib;
}

static void measure(rota_loop *loop, void *when)
{
    (void)loop;
    long resident = resident_kib();
    int descriptors = count_descriptors() - descriptors_at_rest;
    printf("%s: %s: %ld MiB resident (peak %ld), %d connections, %d descriptors\n",
           plan->loop.backend, (const char *)when, resident / 1024, peak_kib / 1024, open_streams,
           descriptors);
    baseline_kib = baseline_kib ? baseline_kib : resident;
    EXPECT(resident <= baseline_kib + MEMORY_SLACK_KIB);
    EXPECT(abs(open_streams - CONNECTIONS) <= CHURN_SLACK);
    EXPECT(abs(descriptors - open_streams) <= CHURN_SLACK);
}

static void start_measuring(rota_loop *loop)
{
    static const struct {
        int percent;
        const char *name;
    } times[] = {{30, "warm"}, {49, "before the spike"}, {97, "after the spike"}};
    for (size_t i = 0; i < sizeof times / sizeof *times; i++) {
        rota_duration delay = after_percent(plan, times[i].percent);
        EXPECT(rota_timer_start(loop, delay, measure, (void *)times[i].name, NULL) == 0);
    }
    EXPECT(rota_timer_repeat(loop, rota_ms(100), note_peak, NULL, &sampler) == 0);
}

/* The client */

static void on_client_gone(rota_stream stream, const char *rest, size_t size, void *arg)
{
    (void)rest, (void)size, (void)arg;
    int status;
    EXPECT(wait(&status) > 0 && status == 0 && rota_stream_close(stream) == 0);
    client_gone = true;
    finish_if_alone();
}

static void start_client(rota_loop *loop)
{
    int fds[2];
    EXPECT(pipe(fds) == 0);
    pid_t client = fork();
    EXPECT(client >= 0);
    alarm((unsigned)plan->seconds + GRACE_S); /* ends either process if it hangs */
    if (client == 0) {
        rota_loop_free(loop);
        run_client(plan);
        exit(EXIT_SUCCESS);
    }
    close(fds[1]);
    rota_stream_options options = {.on_end = on_client_gone};
    EXPECT(rota_stream_adopt(loop, fds[0], &options, NULL, NULL) == 0);
}

void run_server(struct plan *given)
{
    int descriptors_before = count_descriptors();
    rota_loop *loop;
    plan = given;
    choose_from_seed(1);
    EXPECT(rota_loop_new(&plan->loop, &loop) == 0);
    given->echo = start_listening(loop, false);
    given->hoard = start_listening(loop, true);
    start_client(loop);
    start_measuring(loop);
    for (size_t i = 0; i < TIMERS; i++)
        start_timer(loop, i);

    rota_sender *sender;
    pthread_t poster;
    void *posted;
    EXPECT(rota_sender_new(loop, &sender) == 0);
    EXPECT(pthread_create(&poster, NULL, keep_posting, sender) == 0);
    descriptors_at_rest = count_descriptors();
    EXPECT(rota_loop_run(loop) == 0);
    EXPECT(pthread_join(poster, &posted) == 0 && (uintptr_t)posted == (uintptr_t)posts_run);
    rota_loop_free(loop);

    printf("%s: %" PRIu64 " timers fired, %" PRIu64 " posts ran\n", plan->loop.backend,
           timers_fired, posts_run);
    EXPECT(peak_kib >= baseline_kib + LEAST_SPIKE_KIB);
    EXPECT(count_descriptors() == descriptors_before);
}
