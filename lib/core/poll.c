/* The poll phase: how long to wait, and how. */
#include "core/callback.h"
#include "core/operation.h"
#include "core/pace.h"
#include "core/phases.h"
#include "core/wake.h"

#include <limits.h>

/* However long other work takes, backlogged work keeps the loop from polling for no longer. */
#define LARGEST_SHARE (8 * MILLISECOND)

static inline void flush_output(rota_loop *loop)
{
    if (loop->flush_wanted)
        rota__flush_parts(loop);
}

bool rota__loop_is_busy(const rota_loop *loop)
{
    return !queue_is_empty(&loop->immediates) || loop->pending.first || loop->closing.first ||
           loop->phases[PHASE_TASKS] || loop->phases[PHASE_FRAME] || loop->phases[PHASE_IDLE];
}

static int check_without_waiting(rota_loop *loop)
{
    int found = loop->backend->calls->wait(loop->backend, 0);
    return found ? found : wake_flag_is_set(loop, WAKE_STOP | WAKE_PARTS);
}

static int spin_then_sleep(rota_loop *loop, int64_t deadline)
{
    if (UNLIKELY(loop->spin)) {
        int64_t end = time_after(clock_now(), loop->spin);
        do {
            int found = check_without_waiting(loop);
            if (found)
                return found;
        } while (clock_now() < SMALLER(end, deadline));
    }
    int found = loop->backend->calls->wait(loop->backend, fall_asleep(loop) ? deadline : 0);
    wake_flag_take(loop, WAKE_ASLEEP);
    return found;
}

static void begin_sleep(rota_loop *loop, int64_t deadline)
{
    if (UNLIKELY(loop->monitored))
        rota__monitor_rest(loop);
    meter_sleep(&loop->meter, deadline);
}

/* Backlogged work gets half as long as all the rest took, so that neither starves the other. */
static void begin_batch(rota_loop *loop, int64_t now)
{
    struct pace *pace = &loop->pace;
    bool is_real = loop->clock == ROTA_CLOCK_REAL;
    pace->others = is_real ? loop->meter.last_lag - pace->sliced : 0;
    pace->share = LARGER(SLICE, SMALLER(pace->others / 2, LARGEST_SHARE));
    loop->backend->event_cost = pace->typical;
    pace->sliced = 0;
    pace->arrivals = 0;
    /* A poll that left events behind does not show that any stream is without input. */
    pace->rest = loop->backend->left_some ? 0 : REST;
    pace->forgiven += pace->rest;
    pace->input_since = now;
    pace_restart(pace, now);
}

static int sleep_until(rota_loop *loop, int64_t deadline)
{
    begin_sleep(loop, deadline);
    int64_t began = loop->meter.since;
    int found = spin_then_sleep(loop, deadline);
    meter_wake(&loop->meter);
    bool is_real = loop->clock == ROTA_CLOCK_REAL;
    /* A shorter wait may have been all the kernel's work. */
    if (is_real && loop->meter.since - began >= SLICE)
        loop->pace.forgiven += SLICE;
    begin_batch(loop, is_real ? loop->meter.since : loop->virtual_now);
    return found;
}

static int look(rota_loop *loop)
{
    meter_poll(&loop->meter);
    int found = loop->backend->calls->wait(loop->backend, 0);
    if (found || loop->backlogged || UNLIKELY(wake_flag_is_set(loop, WAKE_PARTS)))
        begin_batch(loop, loop_now(loop));
    return found;
}

static bool clock_may_jump(const rota_loop *loop)
{
    return loop->clock == ROTA_CLOCK_VIRTUAL && !loop->outstanding &&
           rota__wheel_next(&loop->wheel) != NEVER;
}

/* Lets up to `max_wait` of virtual time pass. False if there is no timer to wait for. */
static bool jump(rota_loop *loop, int64_t max_wait)
{
    int64_t limit = time_after(loop->virtual_now, max_wait);
    int64_t target = rota__wheel_seek(&loop->wheel, limit);
    if (target == NEVER && rota__wheel_next(&loop->wheel) != NEVER)
        target = limit;
    if (target != NEVER)
        loop->virtual_now = LARGER(loop->virtual_now, target);
    return target != NEVER;
}

/* The real time at which the next timer is due. */
static int64_t timer_deadline(const rota_loop *loop)
{
    int64_t next = rota__wheel_next(&loop->wheel);
    if (loop->clock == ROTA_CLOCK_REAL)
        return next;
    return next <= loop->virtual_now ? 0 : NEVER;
}

static int collect(rota_loop *loop, int64_t max_wait)
{
    int64_t deadline = UNLIKELY(loop->memory.surplus) ? rota__trim_when_due(loop) : NEVER;
    if (max_wait <= 0 || !loop->alive || loop->failure || loop->backend->results_due ||
        loop->backlogged || rota__loop_is_busy(loop))
        return look(loop);
    if (UNLIKELY(clock_may_jump(loop))) {
        meter_poll(&loop->meter);
        int found = check_without_waiting(loop);
        if (found || jump(loop, max_wait)) {
            begin_batch(loop, loop->virtual_now);
            return found;
        }
    }
    int64_t next_timer = timer_deadline(loop);
    int64_t limit = max_wait == NEVER ? NEVER : time_after(clock_now(), max_wait);
    deadline = SMALLER(deadline, SMALLER(next_timer, limit));
    return sleep_until(loop, deadline);
}

/* The kernel reports events in order, so a wake-up shows when all that are ready now have been. */
static COLD void mark_end_of_queue(rota_loop *loop, int64_t since)
{
    if (!loop->meter.marked_at)
        loop->meter.marked_at = since;
    loop->backend->passed_wake = false;
    loop->backend->calls->wake(loop->backend);
}

static void run_batch(rota_loop *loop)
{
    const struct backend *backend = loop->backend;
    if (UNLIKELY(backend->left_some) && !loop->meter.marked_at)
        mark_end_of_queue(loop, clock_now());
    rota__run_completions(loop);
    /* Events that found no buffer join the kernel's queue again, behind any earlier mark. */
    if (UNLIKELY(backend->left_some) && (!loop->meter.marked_at || backend->has_grown))
        mark_end_of_queue(loop, loop->meter.since);
    if (UNLIKELY(loop->meter.marked_at))
        loop->meter.mark_is_back = backend->passed_wake || !backend->left_some;
}

int rota__run_poll(rota_loop *loop, int64_t max_wait)
{
    if (loop_is_forked(loop))
        return -ECHILD;
    ASSERT(!drain_is_due(loop));
    flush_output(loop);
    int found = collect(loop, max_wait);
    if (found < 0)
        return found;
    if (found || UNLIKELY(loop->meter.marked_at))
        run_batch(loop);
    if (UNLIKELY(wake_flag_take(loop, WAKE_PARTS)))
        rota__parts_woken(loop);
    /* Events that were put off for want of room go first. The room stops growing soon. */
    if (UNLIKELY(loop->backlogged) && !loop_is_forked(loop) && !loop->backend->has_grown)
        loop->backlogged->kind->run_backlog(loop, loop->backlogged->state);
    return 0;
}

int rota_loop_fd(const rota_loop *loop)
{
    int error = loop_check(loop);
    return error ? error : loop->backend->calls->host_fd(loop->backend);
}

int rota_loop_timeout(rota_loop *loop)
{
    /* The caller's next rota_loop_step() returns the error. */
    if (rota__loop_claim(loop) != 0)
        return 0;
    flush_output(loop);
    if (drain_is_due(loop) || loop->backlogged || rota__loop_is_busy(loop) || !fall_asleep(loop) ||
        check_without_waiting(loop) != 0)
        return 0;
    int64_t deadline = timer_deadline(loop);
    if (!loop->meter.asleep)
        begin_sleep(loop, deadline);
    int64_t next_trim = rota__trim_schedule(loop);
    deadline = SMALLER(deadline, next_trim);
    if (deadline == NEVER)
        return -1;
    int64_t ms = time_after(time_until(deadline), MILLISECOND - 1) / MILLISECOND;
    return (int)SMALLER(ms, INT_MAX);
}
