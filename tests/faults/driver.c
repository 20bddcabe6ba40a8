#include "driver.h"

#include "famine.h"
#include "stream/check.h"
#include "tests/support/harness.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_ACTIONS = 400,
    /* Steps in a row in which nothing happens, after which the loop is spinning or hung. */
    SILENCE_LIMIT = 10000,
    BRIEF_SILENCE = 10,
    DESCRIPTORS_CHECKED = 128,
    LARGEST_BUFFER_LIMIT = 1 << 20,
};

struct run run;
char pattern[PATTERN_SIZE];
int pattern_fd = -1;

static const struct subject *const subjects[] = {&stream_subject, &work_subject, &watcher_subject,
                                                 &udp_subject, &function_subject};
static size_t actions_left;

#define TELL_SUBJECTS(function)                       \
    for (size_t i = 0; i < COUNT_OF(subjects); i++) { \
        if (subjects[i]->function)                    \
            subjects[i]->function();                  \
    }

static void make_pattern(void)
{
    uint32_t state = 1;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)((state = state * 1664525 + 1013904223) >> 24);
    char path[] = "/tmp/rota-pattern-XXXXXX";
    EXPECT((pattern_fd = mkstemp(path)) >= 0 && unlink(path) == 0);
    EXPECT(write(pattern_fd, pattern, sizeof pattern) == sizeof pattern);
}

void stop_driving(void)
{
    close(pattern_fd);
    pattern_fd = -1;
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < DESCRIPTORS_CHECKED; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

bool started(int result)
{
    EXPECT(result >= 0 || (result == -ENOMEM && run.starved) ||
           (result == -ECANCELED && run.cut_short));
    return result >= 0;
}

rota_duration choose_delay(void)
{
    return rota_us((int64_t)choose(8) * 700);
}

static void act(void)
{
    if (actions_left == 0)
        return;
    actions_left--;
    if (run.starved)
        set_famine(run.loop, one_in(8));
    run.in_call = true;
    subjects[one_in(3) ? choose(COUNT_OF(subjects)) : 0]->act();
    run.in_call = false;
}

void called_back(void)
{
    EXPECT(run.loop && !run.in_call);
    rota__streams_check(run.loop);
    run.callbacks++;
}

void react(void)
{
    if (run.takes_time && one_in(2))
        rota_advance_clock(run.loop, rota_us((int64_t)choose_size(400)));
    while (actions_left && one_in(3))
        act();
    if (rough && actions_left && one_in(250) && one_in(2)) {
        run.cut_short = true;
        rota_loop_free(run.loop);
    }
}

static uint64_t progress(void)
{
    rota_stats stats;
    EXPECT(rota_loop_stats(run.loop, &stats) == 0);
    return run.callbacks + stats.bytes_received + stats.bytes_sent;
}

/* Returns whether the loop is alive. Afterwards it is gone if the run was cut short. */
static bool step(rota_duration max_wait)
{
    run.step_began = rota_now(run.loop).ns;
    int alive = rota_loop_step(run.loop, max_wait);
    /* With no memory to keep a rejection in, the hook cannot be told of it. */
    EXPECT(alive >= 0 || (alive == -ROTA_EUNHANDLED && run.starved));
    if (!alive || run.cut_short)
        return false;
    rota__streams_check(run.loop);
    check_heartbeat();
    TELL_SUBJECTS(between_steps)
    return true;
}

static int64_t real_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* With its clock standing still, the loop must run out of things to do, and sleep. */
static void settle(void)
{
    const rota_duration nap = rota_us(100);
    for (int silent = 0;; silent++) {
        uint64_t before = progress();
        int64_t start = real_ns();
        if (!step(silent < BRIEF_SILENCE ? rota_ms(0) : nap))
            return;
        if (progress() != before)
            silent = 0;
        else if (silent >= BRIEF_SILENCE && real_ns() - start >= nap.ns)
            break;
        EXPECT(silent < SILENCE_LIMIT && "no spinning");
    }
    TELL_SUBJECTS(at_rest)
}

static void play(void)
{
    while (actions_left && !run.cut_short) {
        for (size_t count = 1 + choose(6); count > 0; count--)
            act();
        rota_advance_clock(run.loop, choose_delay());
        if (one_in(64))
            settle();
        else
            step(rota_ms(0));
    }
}

static void wind_down(void)
{
    for (int silent = 0;; silent++) {
        uint64_t before = progress();
        run.in_call = true;
        TELL_SUBJECTS(wind_down)
        run.in_call = false;
        rota_advance_clock(run.loop, rota_ms(20));
        /* The first step runs the heartbeat, and so would not wait for the kernel. */
        if (!step(rota_ms(0)) || (silent > BRIEF_SILENCE && !step(rota_ms(1))))
            return;
        if (progress() != before)
            silent = 0;
        EXPECT(silent < SILENCE_LIMIT && "no hanging");
    }
}

static void on_unhandled(rota_loop *unused, const rota_value *reason, void *arg)
{
    (void)unused, (void)arg;
    EXPECT(may_go_unhandled(reason->result) || !started((int)reason->result));
}

/* Each is left out of some rough runs, so that the model can tell what it cannot be blamed for. */
static void choose_hazards(void)
{
    run.starved = one_in(3);
    run.has_deadlines = one_in(3);
    run.has_limits = one_in(3);
    run.buffer_limit = one_in(4) ? 1024 * choose_size(LARGEST_BUFFER_LIMIT / 1024) : 0;
    run.may_break_sends = one_in(2);
    run.may_break_receives = one_in(3);
}

void drive(struct filters filters)
{
    if (pattern_fd < 0)
        make_pattern();
    int descriptors = count_descriptors();
    size_t bytes = bytes_allocated();
    rough = one_in(2);
    run = (struct run){.filters = filters, .takes_time = one_in(2)};
    if (rough)
        choose_hazards();
    actions_left = choose(MOST_ACTIONS);
    rota_loop_options options = {.clock = ROTA_CLOCK_MANUAL,
                                 .drain_per_phase = one_in(4),
                                 .allocator = strict_allocator,
                                 .buffer_limit = run.buffer_limit};
    EXPECT(rota_loop_new(&options, &run.loop) == 0);
    set_famine(run.loop, false);
    EXPECT(rota_on_unhandled_rejection(run.loop, on_unhandled, NULL) == 0);
#ifdef __linux__
    run.on_libkqueue = strcmp(rota_loop_backend(run.loop), "kqueue") == 0;
#endif
    start_heartbeat();
    TELL_SUBJECTS(start)

    play();
    if (!run.cut_short)
        settle();
    if (!run.cut_short) {
        set_famine(run.loop, false);
        run.cut_short = rough && one_in(4);
        actions_left = run.cut_short ? choose(16) : 0;
        if (!run.cut_short)
            wind_down();
        rota_loop_free(run.loop);
    }
    set_famine(NULL, false);
    run.loop = NULL;

    TELL_SUBJECTS(check)
    EXPECT(bytes_allocated() == bytes);
    /* libkqueue closes its own descriptors lazily. */
    EXPECT(run.on_libkqueue || count_descriptors() == descriptors);
}
