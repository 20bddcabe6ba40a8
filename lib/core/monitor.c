#include "core/monitor.h"

#include "core/culprit.h"
#include "core/handle.h"

#define DEFAULT_LIMIT (50 * MILLISECOND)

/* Callbacks nest when, for instance, one starts an async function. */
enum { DEEPEST = 16 };

struct stall_hook {
    rota_stall_fn *fn;
    void *arg;
    int64_t limit;
};

struct monitor {
    struct stall_hook slow_callback;
    struct stall_hook endless_drain;
    struct trace *trace;
    struct activity phase;
    struct activity drain;
    int64_t drain_report_at;
    bool reporting;
    unsigned depth;
    struct {
        struct activity activity;
        int64_t reported; /* time in nested callbacks that were reported as slow */
    } running[DEEPEST];
};

static void close_monitor(rota_loop *loop, void *state)
{
    const struct monitor *monitor = state;
    loop->monitored = false;
    if (monitor->trace)
        rota__trace_close(&loop->memory, monitor->trace, !loop_is_forked(loop));
}

static struct kind monitor_kind = {.state_size = sizeof(struct monitor), .close = close_monitor};

static void record(const rota_loop *loop, const struct monitor *monitor,
                   const struct activity *activity, int64_t now)
{
    if (monitor->trace && activity->name && !loop_is_forked(loop))
        rota__trace_add(monitor->trace, activity, now);
}

static void report(rota_loop *loop, struct monitor *monitor, struct stall_hook hook,
                   const struct activity *activity, int64_t elapsed)
{
    if (monitor->reporting)
        return;
    rota_culprit culprit;
    rota__culprit_fill(&culprit, activity->name, activity->function, "");
    monitor->reporting = true;
    hook.fn(loop, &culprit, (rota_duration){elapsed}, hook.arg);
    monitor->reporting = false;
}

void rota__monitor_begin(rota_loop *loop, const char *kind, any_fn *fn)
{
    struct monitor *monitor = part_state(loop, &monitor_kind);
    unsigned depth = monitor->depth++;
    if (depth >= DEEPEST)
        return;
    monitor->running[depth].activity = (struct activity){kind, fn, clock_now()};
    monitor->running[depth].reported = 0;
}

void rota__monitor_end(rota_loop *loop)
{
    struct monitor *monitor = part_state(loop, &monitor_kind);
    /* Monitoring may have begun during this callback. */
    if (monitor->depth == 0 || --monitor->depth >= DEEPEST)
        return;
    const struct activity activity = monitor->running[monitor->depth].activity;
    int64_t reported = monitor->running[monitor->depth].reported;
    int64_t now = clock_now();
    record(loop, monitor, &activity, now);

    if (monitor->slow_callback.fn &&
        now - activity.began - reported > monitor->slow_callback.limit) {
        report(loop, monitor, monitor->slow_callback, &activity, now - activity.began);
        reported = clock_now() - activity.began;
    }
    if (monitor->endless_drain.fn && monitor->drain.name && now >= monitor->drain_report_at) {
        report(loop, monitor, monitor->endless_drain, &activity, now - monitor->drain.began);
        monitor->drain_report_at = time_after(clock_now(), monitor->endless_drain.limit);
    }
    if (monitor->depth > 0)
        monitor->running[monitor->depth - 1].reported += reported;
}

void rota__monitor_drain(rota_loop *loop, bool beginning)
{
    struct monitor *monitor = part_state(loop, &monitor_kind);
    int64_t now = clock_now();
    record(loop, monitor, &monitor->drain, now);
    monitor->drain = (struct activity){beginning ? "drain" : NULL, NULL, now};
    monitor->drain_report_at = time_after(now, monitor->endless_drain.limit);
}

void rota__monitor_phase(rota_loop *loop, const char *name)
{
    struct monitor *monitor = part_state(loop, &monitor_kind);
    /* Monitoring is switched off only between phases, when no callback is being timed. */
    if (!monitor->trace) {
        loop->monitored = monitor->slow_callback.fn || monitor->endless_drain.fn;
        return;
    }
    int64_t now = clock_now();
    record(loop, monitor, &monitor->phase, now);
    monitor->phase = (struct activity){name, NULL, now};
}

void rota__monitor_rest(rota_loop *loop)
{
    const struct monitor *monitor = part_state(loop, &monitor_kind);
    if (monitor->trace && !loop_is_forked(loop))
        rota__trace_flush(monitor->trace);
}

static int open_monitor(rota_loop *loop, struct monitor **monitor)
{
    void *state = NULL;
    int error = loop_check(loop);
    if (!error && (error = rota__part_open(loop, &monitor_kind, &state)) == 0)
        loop->monitored = true;
    *monitor = state;
    return error;
}

static int set_hook(rota_loop *loop, bool for_drain, struct stall_hook hook)
{
    struct monitor *monitor;
    int error = hook.limit < 0 ? -EINVAL : open_monitor(loop, &monitor);
    if (error)
        return error;
    hook.limit = hook.limit ? hook.limit : DEFAULT_LIMIT;
    *(for_drain ? &monitor->endless_drain : &monitor->slow_callback) = hook;
    return 0;
}

int rota_on_slow_callback(rota_loop *loop, rota_duration limit, rota_stall_fn *fn, void *arg)
{
    return set_hook(loop, false, (struct stall_hook){fn, arg, limit.ns});
}

int rota_on_endless_drain(rota_loop *loop, rota_duration limit, rota_stall_fn *fn, void *arg)
{
    return set_hook(loop, true, (struct stall_hook){fn, arg, limit.ns});
}

int rota_trace_start(rota_loop *loop, const char *path, size_t limit)
{
    struct monitor *monitor;
    int error = path ? open_monitor(loop, &monitor) : -EINVAL;
    if (error)
        return error;
    if (monitor->trace)
        return -EBUSY;
    monitor->phase.name = NULL;
    return rota__trace_open(&loop->memory, path, limit, &monitor->trace);
}

int rota_trace_stop(rota_loop *loop)
{
    struct monitor *monitor;
    int error = open_monitor(loop, &monitor);
    if (error || !monitor->trace)
        return error ? error : -ENOENT;
    struct trace *trace = monitor->trace;
    monitor->trace = NULL;
    return rota__trace_close(&loop->memory, trace, true);
}
