#include "core/timer.h"

#include "core/callback.h"
#include "core/pace.h"

enum { DEEPEST_UNCLAMPED_LEVEL = 5 };

static struct timer *find(rota_timer handle)
{
    return loop_is_usable(handle.loop) ? slab_find(&handle.loop->timers, handle.id) : NULL;
}

/* Applies Node's minimum and HTML's clamp, for a timer started by a callback at `level`. */
static inline void arm(rota_loop *loop, struct timer *timer, uint32_t index, int64_t now,
                       int64_t period, int level)
{
    bool deep = level > DEEPEST_UNCLAMPED_LEVEL;
    int64_t shortest = deep && loop->nested_clamp ? 4 * MILLISECOND : MILLISECOND;
    timer->level = (uint8_t)(level + !deep);
    timer->period = period;
    rota__wheel_arm(&loop->wheel, index, time_after(now, LARGER(period, shortest)));
}

/* This and rota_timer_restart() read the clock before they touch the timer. The read waits for
 * every earlier instruction, so a cache miss before it could not overlap with the caller's later
 * work. */
static inline int create(rota_loop *loop, uint8_t flags, int64_t period, rota_fn *fn, void *arg,
                         rota_timer *handle)
{
    int error = loop_check(loop);
    if (UNLIKELY(error || !fn))
        return error ? error : -EINVAL;
    int64_t now = flags & TIMER_ALARM ? 0 : loop_now(loop);
    uint32_t index;
    struct timer *timer = slab_alloc(&loop->timers, &index);
    if (UNLIKELY(!timer))
        return -ENOMEM;
    if (!wheel_admit(&loop->wheel, index, loop->timers.live)) {
        slab_free(&loop->timers, index);
        return -ENOMEM;
    }
    timer->flags = flags;
    timer->fn = fn;
    timer->arg = arg;
    if (handle)
        *handle = (rota_timer){loop, slab_id(timer->generation, index)};
    if (!(flags & TIMER_ALARM)) {
        loop->alive++;
        arm(loop, timer, index, now, period, loop->timer_level);
    }
    return 0;
}

static inline void destroy(rota_loop *loop, const struct timer *timer, uint32_t index)
{
    ASSERT(timer->flags & TIMER_UNREF || loop->alive > 0);
    loop->alive -= !(timer->flags & TIMER_UNREF);
    wheel_disarm(&loop->wheel, index);
    slab_free(&loop->timers, index);
}

int rota_timer_start(rota_loop *loop, rota_duration delay, rota_fn *fn, void *arg,
                     rota_timer *timer)
{
    return create(loop, 0, delay.ns, fn, arg, timer);
}

int rota_timer_repeat(rota_loop *loop, rota_duration period, rota_fn *fn, void *arg,
                      rota_timer *timer)
{
    return create(loop, TIMER_REPEATS, period.ns, fn, arg, timer);
}

int rota_timer_restart(rota_timer handle, rota_duration delay)
{
    rota_loop *loop = handle.loop;
    if (!loop_is_usable(loop))
        return stale_error(loop);
    int64_t now = loop_now(loop);
    struct timer *timer = slab_find(&loop->timers, handle.id);
    if (UNLIKELY(!timer))
        return -ESTALE;
    arm(loop, timer, (uint32_t)handle.id, now, delay.ns, loop->timer_level);
    return 0;
}

int rota_timer_cancel(rota_timer handle)
{
    struct timer *timer = find(handle);
    if (!timer)
        return stale_error(handle.loop);
    destroy(handle.loop, timer, (uint32_t)handle.id);
    return 0;
}

static int set_ref(rota_timer handle, bool ref)
{
    struct timer *timer = find(handle);
    if (!timer)
        return stale_error(handle.loop);
    if (ref != !(timer->flags & TIMER_UNREF)) {
        timer->flags ^= TIMER_UNREF;
        handle.loop->alive += ref ? 1 : -1;
    }
    return 0;
}

int rota_timer_unref(rota_timer timer)
{
    return set_ref(timer, false);
}

int rota_timer_ref(rota_timer timer)
{
    return set_ref(timer, true);
}

int rota__alarm_new(rota_loop *loop, rota_fn *fn, void *arg, rota_timer *alarm)
{
    return create(loop, TIMER_ALARM | TIMER_UNREF, 0, fn, arg, alarm);
}

void rota__alarm_set(rota_timer alarm, int64_t deadline)
{
    if (find(alarm))
        rota__wheel_arm(&alarm.loop->wheel, (uint32_t)alarm.id, deadline);
}

static void fire(rota_loop *loop, uint32_t index)
{
    struct timer *timer = slab_at(&loop->timers, index);
    const struct timer before = *timer;
    ASSERT(before.generation != 0 && loop->timer_level == 0);
    wheel_disarm(&loop->wheel, index);
    if (UNLIKELY(before.flags & TIMER_ALARM)) {
        before.fn(loop, before.arg);
        return;
    }

    int64_t began = before.flags & TIMER_REPEATS ? loop_now(loop) : 0;
    loop->timer_level = before.level;
    callback_begin(loop, "timer", (any_fn *)before.fn);
    before.fn(loop, before.arg);
    callback_end(loop);
    loop->timer_level = 0;

    /* A timer that its callback cancelled or restarted is left as it is. */
    if (timer->generation == before.generation && !wheel_is_armed(&loop->wheel, index)) {
        if (before.flags & TIMER_REPEATS)
            arm(loop, timer, index, began, before.period, before.level);
        else
            destroy(loop, timer, index);
    }
    after_callback(loop);
    pace_end_callback(loop);
}

void rota__run_timers(rota_loop *loop)
{
    /* Read once, so a timer that falls due during the phase waits for the next turn. */
    int64_t now = loop_now(loop);
    pace_restart(&loop->pace, now);
    struct wheel_entry due[WHEEL_MOST_TAKEN];
    size_t count;
    do {
        count = rota__wheel_take(&loop->wheel, now, due);
        for (size_t i = 0; i < count; i++)
            __builtin_prefetch(slab_at(&loop->timers, due[i].key), 1);
        for (size_t i = 0; i < count; i++) {
            if (wheel_is_valid(&loop->wheel, due[i]) && !loop_is_forked(loop))
                fire(loop, due[i].key);
        }
    } while (count >= WHEEL_BATCH);
}

void rota__timers_trim(rota_loop *loop)
{
    const struct slab *timers = &loop->timers;
    /* The slab has just been trimmed, so its capacity says how many timers were needed recently. */
    rota__wheel_trim(&loop->wheel, rota__slab_index_limit(timers), timers->capacity);
}

rota_duration rota_now(const rota_loop *loop)
{
    return (rota_duration){loop ? loop_now(loop) : clock_now()};
}

int rota_advance_clock(rota_loop *loop, rota_duration amount)
{
    int error = loop_check(loop);
    if (error)
        return error;
    if (loop->clock == ROTA_CLOCK_REAL || amount.ns < 0)
        return -EINVAL;
    if (time_after(loop->virtual_now, amount.ns) == NEVER)
        return -EOVERFLOW;
    loop->virtual_now += amount.ns;
    return 0;
}
