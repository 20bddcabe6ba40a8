/* The turn: its phases in order, and the calls that drive it. */
#include "core/callback.h"
#include "core/handle.h"
#include "core/pace.h"
#include "core/phases.h"
#include "core/timer.h"
#include "core/wake.h"

static inline void announce(rota_loop *loop, const char *phase)
{
    if (UNLIKELY(loop->monitored))
        rota__monitor_phase(loop, phase);
}

static inline void run_phase(rota_loop *loop, const char *name, loop_hook *phase)
{
    if (loop_is_forked(loop))
        return; /* a callback has forked, and the rest of the turn is the parent's */
    announce(loop, name);
    phase(loop);
    drain(loop);
}

/* Tasks, frames and idle callbacks may be slow, so waiting output is sent before them. */
static inline void run_extra_phase(rota_loop *loop, const char *name, enum extra_phase phase)
{
    if (LIKELY(!loop->phases[phase]))
        return;
    rota__loop_flush(loop);
    run_phase(loop, name, loop->phases[phase]);
}

/* rota_loop_step() should return soon after a callback has run, so then its poll does not wait. */
static int turn(rota_loop *loop, int64_t max_wait, bool stepping)
{
    ASSERT(loop->running && !loop->freeing);
    ASSERT(!drain_is_due(loop) && loop->timer_level == 0);
    loop->meter.turns++;
    if (loop->wheel.occupied_levels)
        run_phase(loop, "timers", rota__run_timers);
    if (loop->pending.first)
        run_phase(loop, "pending", rota__run_pending);
    if (loop->prepare_hooks.first)
        run_phase(loop, "prepare", rota__run_prepare_hooks);

    announce(loop, "poll");
    int error = rota__run_poll(loop, stepping && loop->called_back ? 0 : max_wait);
    drain(loop);

    if (!queue_is_empty(&loop->immediates))
        run_phase(loop, "immediates", rota__run_immediates);
    run_extra_phase(loop, "tasks", PHASE_TASKS);
    run_extra_phase(loop, "frame", PHASE_FRAME);
    if (loop->closing.first)
        run_phase(loop, "close", rota__run_closing);
    run_extra_phase(loop, "idle", PHASE_IDLE);
    announce(loop, NULL);
    return error;
}

static bool is_alive(const rota_loop *loop)
{
    return loop->alive || rota__loop_is_busy(loop);
}

static int enter(rota_loop *loop)
{
    int error = rota__loop_claim(loop);
    if (error)
        return error;
    wake_flag_take(loop, WAKE_ASLEEP);
    if (UNLIKELY(loop->meter.asleep))
        meter_wake(&loop->meter);
    /* Timers and the poll restart the pace for their own callbacks. */
    if (drain_is_due(loop) || loop->prepare_hooks.first || rota__loop_is_busy(loop))
        pace_restart(&loop->pace, loop_now(loop));
    loop->running = true;
    loop->called_back = false;
    drain(loop);
    return 0;
}

/* Returns an error, or whether the loop is alive. */
static int leave(rota_loop *loop, int error)
{
    rota__loop_flush(loop);
    if (UNLIKELY(loop->monitored))
        rota__monitor_rest(loop);
    wake_flag_take(loop, WAKE_STOP);
    loop->running = false;
    if (!error)
        error = loop->failure;
    loop->failure = 0;
    if (loop->free_requested) {
        rota_loop_free(loop);
        return error;
    }
    return error ? error : is_alive(loop);
}

int rota_loop_run(rota_loop *loop)
{
    int error = enter(loop);
    if (error)
        return error;
    while (!error && !loop->failure && is_alive(loop) && !wake_flag_is_set(loop, WAKE_STOP))
        error = turn(loop, NEVER, false);
    meter_sleep(&loop->meter, 0); /* the time until the next run must not count as lag */
    loop->meter.marked_at = 0;
    loop_set_driver(loop, 0); /* whoever joins this thread may look at the loop, or tidy it up */
    error = leave(loop, error);
    return SMALLER(error, 0);
}

int rota_loop_step(rota_loop *loop, rota_duration max_wait)
{
    int error = enter(loop);
    return error ? error : leave(loop, turn(loop, max_wait.ns, true));
}
