/* Tasks, in strict order of priority. Each priority has two lanes: yields, and then tasks. */
#include "async/promised.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/handle.h"
#include "core/phases.h"
#include "core/requests.h"
#include "schedule/frame.h"

/* Tasks give way to the rest of the turn after this long. */
#define TASK_BUDGET MILLISECOND

enum { LANES = 6, LANE_BITS = 3 };

struct tasks {
    struct queue lanes[LANES];
};

static void trim_tasks(rota_loop *loop, void *state)
{
    struct tasks *tasks = state;
    for (size_t lane = 0; lane < LANES; lane++)
        rota__queue_trim(&tasks->lanes[lane], &loop->memory);
}

static void close_tasks(rota_loop *loop, void *state)
{
    struct tasks *tasks = state;
    for (size_t lane = 0; lane < LANES; lane++)
        rota__memory_free(&loop->memory, tasks->lanes[lane].calls);
}

static void tally_tasks(rota_loop *loop, void *state, rota_stats *stats)
{
    (void)loop;
    const struct tasks *tasks = state;
    size_t count = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        count += queue_live_calls(&tasks->lanes[lane]);
    rota__stats_count(stats, "task", count);
}

static void list_tasks(rota_loop *loop, void *state, struct listing *listing)
{
    (void)loop;
    const struct tasks *tasks = state;
    for (size_t lane = 0; lane < LANES; lane++)
        rota__listing_add_queue(listing, "task", &tasks->lanes[lane]);
}

static struct kind task_kind = {
    .tally = tally_tasks,
    .list = list_tasks,
    .state_size = sizeof(struct tasks),
    .trim = trim_tasks,
    .close = close_tasks,
};

/* LANES if all are empty. */
static size_t first_lane(const struct tasks *tasks)
{
    size_t lane = 0;
    while (lane < LANES && queue_is_empty(&tasks->lanes[lane]))
        lane++;
    return lane;
}

static void rest_if_done(rota_loop *loop, const struct tasks *tasks)
{
    if (first_lane(tasks) == LANES)
        loop->phases[PHASE_TASKS] = NULL;
}

/* A task that was posted in this phase waits for the next turn, and so do all that it outranks. */
static void run_tasks(rota_loop *loop)
{
    struct tasks *tasks = part_state(loop, &task_kind);
    uint64_t ends[LANES];
    for (size_t lane = 0; lane < LANES; lane++)
        ends[lane] = tasks->lanes[lane].tail;
    int64_t give_way_at = time_after(loop_now(loop), TASK_BUDGET);

    size_t lane;
    while ((lane = first_lane(tasks)) < LANES && tasks->lanes[lane].head < ends[lane]) {
        struct call call = request_take_first(loop, &tasks->lanes[lane]);
        CALL_BACK(loop, "task", call.fn, loop, call.arg);
        rota__loop_flush(loop);
        int64_t now = loop_now(loop);
        if (rota__frame_claim_turn(loop, now) || now >= give_way_at)
            break;
    }
    rest_if_done(loop, tasks);
}

static int post(rota_loop *loop, rota_priority priority, bool yield, struct call call,
                rota_task *task)
{
    if (!call.fn || priority < ROTA_USER_BLOCKING || priority > ROTA_BACKGROUND)
        return -EINVAL;
    void *state = NULL;
    int error = loop_check(loop);
    if (!error)
        error = rota__part_open(loop, &task_kind, &state);
    if (error)
        return error;
    unsigned lane = (unsigned)(priority - ROTA_USER_BLOCKING) * 2 + !yield;
    uint64_t id;
    if ((error = request_add(loop, &((struct tasks *)state)->lanes[lane], call, &id)) != 0)
        return error;
    loop->phases[PHASE_TASKS] = run_tasks;
    if (task)
        *task = (rota_task){loop, id << LANE_BITS | lane};
    return 0;
}

int rota_task_post(rota_loop *loop, rota_priority priority, rota_fn *fn, void *arg, rota_task *task)
{
    return post(loop, priority, false, (struct call){fn, arg}, task);
}

int rota_task_cancel(rota_task task)
{
    rota_loop *loop = task.loop;
    size_t lane = task.id % (1 << LANE_BITS);
    if (!loop_is_usable(loop) || !part_find(loop, &task_kind) || lane >= LANES)
        return stale_error(loop);
    struct tasks *tasks = part_state(loop, &task_kind);
    if (!request_remove(loop, &tasks->lanes[lane], task.id >> LANE_BITS).fn)
        return -ESTALE;
    rest_if_done(loop, tasks);
    return 0;
}

static void cancel_yield(rota_loop *loop, struct promise *promise, uint64_t id)
{
    rota_task_cancel((rota_task){loop, id});
    rota__promised_status(loop, -ECANCELED, promise);
}

rota_promise rota_yield(rota_loop *loop, rota_priority priority)
{
    struct promise *promise;
    rota_task task = {0};
    int error = rota__promised_new(loop, &promise);
    if (!error)
        error = post(loop, priority, true, (struct call){rota__promised_done, promise}, &task);
    return rota__promised_start(loop, promise, error, cancel_yield, task.id);
}
