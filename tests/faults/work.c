/* What is started, may be cancelled, and finishes once. */
#include "driver.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum kind {
    /* These are dropped when cancelled, and with their loop. */
    TIMER,
    INTERVAL,
    IMMEDIATE,
    TASK,
    FRAME,
    IDLE,
    TICK,
    MICROTASK,
    POST,
    /* These always finish. */
    JOB,
    FILE_READ,
    FILE_OPEN,
    PROMISES,
    KINDS
};

enum { MOST_WORK = 64, INTERVAL_RUNS = 3, MOST_COMBINED = 3 };

struct work {
    enum kind kind;
    bool pending;
    int64_t due;
    int runs_left;
    size_t offset;
    size_t size;
    union {
        rota_timer timer;
        rota_immediate immediate;
        rota_task task;
        rota_frame frame;
        rota_idle idle;
        rota_job job;
        rota_file_request request;
    };
};

static struct work works[MOST_WORK];
static size_t work_count;
static int values_alive;

static void finish(struct work *work)
{
    called_back();
    EXPECT(work->pending);
    work->pending = false;
    react();
}

static void on_run(rota_loop *loop, void *arg)
{
    struct work *work = arg;
    EXPECT(rota_now(loop).ns >= work->due);
    finish(work);
}

static void on_interval(rota_loop *loop, void *arg)
{
    struct work *work = arg;
    called_back();
    EXPECT(work->pending && rota_now(loop).ns >= work->due);
    work->pending = --work->runs_left > 0;
    if (!work->pending)
        EXPECT(rota_timer_cancel(work->timer) == 0);
    react();
}

static void on_timed(rota_loop *loop, rota_duration time, void *arg)
{
    (void)time;
    on_run(loop, arg);
}

static int do_job(void *arg)
{
    (void)arg;
    return 1;
}

static void on_job_done(rota_loop *loop, int status, void *arg)
{
    (void)loop;
    EXPECT(status == 1 || status == -ECANCELED);
    finish(arg);
}

static void on_file_data(rota_loop *loop, int status, const char *data, size_t size, void *arg)
{
    (void)loop;
    struct work *work = arg;
    if (status != -ECANCELED && started(status))
        EXPECT(size == work->size && memcmp(data, pattern + work->offset, size) == 0);
    finish(work);
}

static void on_file_open(rota_loop *loop, int fd, void *arg)
{
    (void)loop;
    if (fd != -ECANCELED && started(fd))
        EXPECT(close(fd) == 0);
    finish(arg);
}

static int post(struct work *work)
{
    rota_sender *sender;
    int error = rota_sender_new(run.loop, &sender);
    if (error)
        return error;
    error = rota_post(sender, on_run, work);
    rota_sender_release(sender);
    return error;
}

static void destroy_value(rota_value *value)
{
    (void)value;
    EXPECT(values_alive-- > 0);
}

static rota_value counted_value(void)
{
    values_alive++;
    return (rota_value){.result = one_in(4) ? -EIO : 1, .destroy = destroy_value};
}

static rota_value replace_value(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop, (void)arg;
    called_back();
    rota_value_free(&value);
    react();
    return counted_value();
}

static rota_value sleep_twice(rota_loop *loop, void *arg)
{
    (void)arg;
    rota_await(rota_sleep(loop, choose_delay()), NULL);
    rota_await(rota_sleep(loop, choose_delay()), NULL);
    return counted_value();
}

static rota_promise choose_promise(int depth)
{
    static rota_promise (*const combiners[])(rota_loop *, const rota_promise *, size_t) = {
        rota_all, rota_all_settled, rota_any, rota_race};
    rota_promise parts[MOST_COMBINED];
    size_t count = 1 + choose(MOST_COMBINED);
    switch (choose(depth ? 9 : 4)) {
    case 0:
        return rota_promise_of(run.loop, counted_value());
    case 1:
        return rota_sleep(run.loop, choose_delay());
    case 2:
        return rota_async(run.loop, sleep_twice, NULL);
    case 3:
        return one_in(4) ? rota_file_read_async(run.loop, pattern_fd, choose_size(9000), 0)
                         : rota_yield(run.loop, ROTA_USER_VISIBLE);
    case 4:
        return rota_then(choose_promise(depth - 1), replace_value, NULL, NULL);
    case 5:
        parts[0] = choose_promise(depth - 1);
        return rota_timeout(parts[0], choose_delay());
    case 6:
        parts[0] = choose_promise(depth - 1);
        rota_promise_cancel(parts[0]);
        return parts[0];
    case 7:
        return rota_promise_of(run.loop, rota_result_of(choose_promise(depth - 1)));
    default:
        for (size_t i = 0; i < count; i++)
            parts[i] = i && one_in(4) ? rota_promise_dup(parts[0]) : choose_promise(depth - 1);
        return combiners[choose(COUNT_OF(combiners))](run.loop, parts, count);
    }
}

static rota_value take_outcome(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop, (void)arg;
    called_back();
    rota_value_free(&value);
    return rota_result(0);
}

static void on_released(rota_loop *loop, void *arg)
{
    (void)loop;
    struct work *work = arg;
    /* With no memory or no loop to queue it on, a release cannot wait. */
    EXPECT(work->pending && (!run.in_call || run.starved || run.cut_short));
    work->pending = false;
}

static int start(struct work *work)
{
    rota_loop *loop = run.loop;
    rota_duration delay = choose_delay();
    switch (work->kind) {
    case TIMER:
        work->due = rota_now(loop).ns + delay.ns;
        return rota_timer_start(loop, delay, on_run, work, &work->timer);
    case INTERVAL:
        work->due = rota_now(loop).ns + delay.ns;
        work->runs_left = INTERVAL_RUNS;
        return rota_timer_repeat(loop, delay, on_interval, work, &work->timer);
    case IMMEDIATE:
        return rota_immediate_start(loop, on_run, work, &work->immediate);
    case TASK:
        return rota_task_post(loop, (rota_priority)((int)choose(3) - 1), on_run, work, &work->task);
    case FRAME:
        return rota_frame_request(loop, on_timed, work, &work->frame);
    case IDLE:
        return rota_idle_request(loop, delay, on_timed, work, &work->idle);
    case TICK:
        return rota_next_tick(loop, on_run, work);
    case MICROTASK:
        return rota_microtask(loop, on_run, work);
    case POST:
        return post(work);
    case JOB:
        return rota_job_start(loop, do_job, on_job_done, work, &work->job);
    case FILE_READ:
        work->size = choose_size(PATTERN_SIZE / 2);
        work->offset = choose(256);
        return rota_file_read(loop, pattern_fd, work->size, (int64_t)work->offset, on_file_data,
                              work, &work->request);
    case FILE_OPEN:
        return rota_file_open(loop, "/dev/null", O_RDONLY, 0, on_file_open, work, &work->request);
    default:
        rota_promise_drop(
            rota_then_catch(choose_promise(3), take_outcome, take_outcome, work, on_released));
        return 0;
    }
}

static int cancel(const struct work *work)
{
    switch (work->kind) {
    case TIMER:
    case INTERVAL:
        return rota_timer_cancel(work->timer);
    case IMMEDIATE:
        return rota_immediate_cancel(work->immediate);
    case TASK:
        return rota_task_cancel(work->task);
    case FRAME:
        return rota_frame_cancel(work->frame);
    case IDLE:
        return rota_idle_cancel(work->idle);
    case JOB:
        return rota_job_cancel(work->job);
    case FILE_READ:
    case FILE_OPEN:
        return rota_file_cancel(work->request);
    default:
        return -ENOTSUP;
    }
}

static void disturb(struct work *work)
{
    if (work->kind == TIMER && one_in(2)) {
        rota_duration delay = choose_delay();
        if (rota_timer_restart(work->timer, delay) == 0) {
            work->pending = true;
            work->due = rota_now(run.loop).ns + delay.ns;
        }
        return;
    }
    int result = cancel(work);
    if (work->kind >= TICK)
        return;
    EXPECT(result == 0 || !work->pending || run.cut_short);
    work->pending &= result != 0;
}

static void act(void)
{
    if (work_count == MOST_WORK || (work_count && one_in(3))) {
        disturb(&works[work_count - choose_size(work_count)]);
        return;
    }
    struct work *work = &works[work_count++];
    *work = (struct work){(enum kind)choose(KINDS), .pending = true};
    if (!started(start(work)))
        work->pending = false;
}

static void check(void)
{
    for (size_t i = 0; i < work_count; i++)
        EXPECT(!works[i].pending || (run.cut_short && works[i].kind < JOB));
    EXPECT(values_alive == 0);
    work_count = 0;
}

const struct subject work_subject = {act, NULL, check};
