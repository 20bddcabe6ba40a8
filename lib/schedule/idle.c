/* Idle callbacks. An idle period begins after a turn in which no callback ran. */
#include "core/callback.h"
#include "core/culprit.h"
#include "core/handle.h"
#include "core/pace.h"
#include "core/phases.h"
#include "core/requests.h"
#include "core/timer.h"

#define LONGEST_PERIOD (50 * MILLISECOND)

struct idle_request {
    rota_idle_fn *fn;
    void *arg;
    uint64_t id;
    rota_timer timeout;
};

struct idle_state {
    struct queue requests; /* each is a call of time_out() with its idle_request */
    rota_timer next_period;
    int64_t period_end; /* 0 outside an idle period */
};

static struct kind idle_kind;

static int64_t period_end(const rota_loop *loop, const struct idle_state *idle)
{
    return SMALLER(idle->period_end, rota__wheel_next(&loop->wheel));
}

static int64_t time_remaining(const rota_loop *loop, const struct idle_state *idle)
{
    int64_t remaining = period_end(loop, idle) - loop_now(loop);
    return LARGER(remaining, 0);
}

/* Removes the request from the queue and returns a copy, whose `fn` is NULL if the id is stale. */
static struct idle_request withdraw(rota_loop *loop, struct idle_state *idle, uint64_t id)
{
    struct call call = request_remove(loop, &idle->requests, id);
    if (!call.fn)
        return (struct idle_request){0};
    struct idle_request request = *(struct idle_request *)call.arg;
    loop_free(loop, call.arg);
    rota_timer_cancel(request.timeout);
    if (queue_is_empty(&idle->requests))
        loop->phases[PHASE_IDLE] = NULL;
    return request;
}

static void run_request(rota_loop *loop, struct idle_state *idle, uint64_t id, int64_t remaining)
{
    struct idle_request request = withdraw(loop, idle, id);
    CALL_BACK(loop, "idle", request.fn, loop, (rota_duration){remaining}, request.arg);
}

static void time_out(rota_loop *loop, void *request)
{
    run_request(loop, part_state(loop, &idle_kind), ((struct idle_request *)request)->id, 0);
}

static bool has_other_work(rota_loop *loop)
{
    loop_hook *own = loop->phases[PHASE_IDLE];
    loop->phases[PHASE_IDLE] = NULL;
    bool busy = rota__loop_is_busy(loop);
    loop->phases[PHASE_IDLE] = own;
    return busy;
}

static void run_period(rota_loop *loop, struct idle_state *idle)
{
    struct queue *requests = &idle->requests;
    uint64_t end = requests->tail;
    idle->period_end = time_after(loop_now(loop), LONGEST_PERIOD);
    int64_t remaining;
    while (requests->head < end && !has_other_work(loop) &&
           (remaining = time_remaining(loop, idle)) > 0) {
        run_request(loop, idle, requests->head + 1, remaining);
        rota__loop_flush(loop);
    }
    /* Requests made in this period wait for its end, so one that renews itself does not spin. */
    if (requests->head >= end && !queue_is_empty(requests)) {
        loop->phases[PHASE_IDLE] = NULL;
        rota__alarm_set(idle->next_period, period_end(loop, idle));
    }
    idle->period_end = 0;
}

static void run_if_idle(rota_loop *loop)
{
    if (!loop->called_back)
        run_period(loop, part_state(loop, &idle_kind));
    loop->called_back = false;
}

static void want_period(rota_loop *loop, void *state)
{
    if (!queue_is_empty(&((struct idle_state *)state)->requests))
        loop->phases[PHASE_IDLE] = run_if_idle;
}

static int open_idle(rota_loop *loop, void *state)
{
    return rota__alarm_new(loop, want_period, state, &((struct idle_state *)state)->next_period);
}

static void trim_idle(rota_loop *loop, void *state)
{
    rota__queue_trim(&((struct idle_state *)state)->requests, &loop->memory);
}

static void close_idle(rota_loop *loop, void *state)
{
    struct idle_state *idle = state;
    while (!queue_is_empty(&idle->requests))
        withdraw(loop, idle, idle->requests.head + 1);
    rota__memory_free(&loop->memory, idle->requests.calls);
}

static void tally_idle(rota_loop *loop, void *state, rota_stats *stats)
{
    (void)loop;
    const struct idle_state *idle = state;
    rota__stats_count(stats, "idle callback", queue_live_calls(&idle->requests));
}

static void list_idle(rota_loop *loop, void *state, struct listing *listing)
{
    (void)loop;
    const struct queue *requests = &((struct idle_state *)state)->requests;
    for (uint64_t position = requests->head; position != requests->tail; position++) {
        const struct call *call = queue_at(requests, position);
        if (call->fn)
            rota__listing_add(listing, "idle callback",
                              (any_fn *)((struct idle_request *)call->arg)->fn, "%s", "");
    }
}

static struct kind idle_kind = {
    .tally = tally_idle,
    .list = list_idle,
    .state_size = sizeof(struct idle_state),
    .open = open_idle,
    .trim = trim_idle,
    .close = close_idle,
};

static int add_request(rota_loop *loop, struct idle_state *idle, struct idle_request *request,
                       int64_t timeout)
{
    int error = timeout == NEVER ? 0 : rota__alarm_new(loop, time_out, request, &request->timeout);
    if (!error)
        error = request_add(loop, &idle->requests, (struct call){time_out, request}, &request->id);
    if (error)
        rota_timer_cancel(request->timeout);
    else if (timeout != NEVER)
        rota__alarm_set(request->timeout, time_after(loop_now(loop), LARGER(timeout, MILLISECOND)));
    return error;
}

int rota_idle_request(rota_loop *loop, rota_duration timeout, rota_idle_fn *fn, void *arg,
                      rota_idle *result)
{
    void *idle = NULL;
    int error = fn ? loop_check(loop) : -EINVAL;
    if (!error)
        error = rota__part_open(loop, &idle_kind, &idle);
    if (error)
        return error;
    struct idle_request *request = loop_alloc(loop, sizeof *request);
    if (!request)
        return -ENOMEM;
    *request = (struct idle_request){fn, arg};
    if ((error = add_request(loop, idle, request, timeout.ns)) != 0) {
        loop_free(loop, request);
        return error;
    }
    want_period(loop, idle);
    if (result)
        *result = (rota_idle){loop, request->id};
    return 0;
}

int rota_idle_cancel(rota_idle handle)
{
    if (!loop_is_usable(handle.loop) || !part_find(handle.loop, &idle_kind))
        return stale_error(handle.loop);
    return withdraw(handle.loop, part_state(handle.loop, &idle_kind), handle.id).fn ? 0 : -ESTALE;
}

rota_duration rota_idle_remaining(const rota_loop *loop)
{
    if (!loop_is_usable(loop) || !part_find(loop, &idle_kind))
        return (rota_duration){0};
    return (rota_duration){time_remaining(loop, part_state(loop, &idle_kind))};
}
