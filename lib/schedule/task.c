/* Tasks, in strict order of priority. Each priority has two queues: yields run before tasks. */
#include "async/promised.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/handle.h"
#include "core/pace.h"
#include "core/requests.h"
#include "schedule/frame.h"

/* Tasks give way to the rest of the turn after this long. */
#define TASK_BUDGET MILLISECOND

/* A queue's rank is its place in the running order. A task's id has the rank in its low bits. */
enum { QUEUES = 6, RANK_BITS = 3 };

struct tasks {
    struct queue queues[QUEUES];
};

static void trim_tasks(rota_loop *loop, void *state)
{
    struct tasks *tasks = state;
    for (size_t rank = 0; rank < QUEUES; rank++)
        rota__queue_trim(&tasks->queues[rank], &loop->memory);
}

static void close_tasks(rota_loop *loop, void *state)
{
    struct tasks *tasks = state;
    for (size_t rank = 0; rank < QUEUES; rank++)
        rota__memory_free(&loop->memory, tasks->queues[rank].calls);
}

static void tally_tasks(rota_loop *loop, void *state, rota_stats *stats)
{
    (void)loop;
    const struct tasks *tasks = state;
    size_t count = 0;
    for (size_t rank = 0; rank < QUEUES; rank++)
        count += queue_live_calls(&tasks->queues[rank]);
    rota__stats_count(stats, "task", count);
}

static void list_tasks(rota_loop *loop, void *state, struct listing *listing)
{
    (void)loop;
    const struct tasks *tasks = state;
    for (size_t rank = 0; rank < QUEUES; rank++)
        rota__listing_add_queue(listing, "task", &tasks->queues[rank]);
}

static struct kind task_kind = {
    .tally = tally_tasks,
    .list = list_tasks,
    .state_size = sizeof(struct tasks),
    .trim = trim_tasks,
    .close = close_tasks,
};

/* The rank of the first queue that has a task, or QUEUES. */
static size_t first_rank(const struct tasks *tasks)
{
    size_t rank = 0;
    while (rank < QUEUES && queue_is_empty(&tasks->queues[rank]))
        rank++;
    return rank;
}

static void end_phase_if_empty(rota_loop *loop, const struct tasks *tasks)
{
    if (first_rank(tasks) == QUEUES)
        loop->phases[PHASE_TASKS] = NULL;
}

/* A task that was posted in this phase waits for the next turn, and so do all of lower priority. */
static void run_tasks(rota_loop *loop)
{
    struct tasks *tasks = part_state(loop, &task_kind);
    uint64_t ends[QUEUES];
    for (size_t rank = 0; rank < QUEUES; rank++)
        ends[rank] = tasks->queues[rank].tail;
    int64_t give_way_at = time_after(loop_now(loop), TASK_BUDGET);

    size_t rank;
    while ((rank = first_rank(tasks)) < QUEUES && tasks->queues[rank].head < ends[rank]) {
        struct call call = request_take_first(loop, &tasks->queues[rank]);
        CALL_BACK(loop, "task", call.fn, loop, call.arg);
        rota__loop_flush(loop);
        int64_t now = loop_now(loop);
        if (rota__frame_claim_turn(loop, now) || now >= give_way_at)
            break;
    }
    end_phase_if_empty(loop, tasks);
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
    unsigned rank = (unsigned)(priority - ROTA_USER_BLOCKING) * 2 + !yield;
    uint64_t id;
    if ((error = request_add(loop, &((struct tasks *)state)->queues[rank], call, &id)) != 0)
        return error;
    loop->phases[PHASE_TASKS] = run_tasks;
    if (task)
        *task = (rota_task){loop, id << RANK_BITS | rank};
    return 0;
}

int rota_task_post(rota_loop *loop, rota_priority priority, rota_fn *fn, void *arg, rota_task *task)
{
    return post(loop, priority, false, (struct call){fn, arg}, task);
}

int rota_task_cancel(rota_task task)
{
    rota_loop *loop = task.loop;
    size_t rank = task.id % (1 << RANK_BITS);
    if (!loop_is_usable(loop) || !part_find(loop, &task_kind) || rank >= QUEUES)
        return stale_error(loop);
    struct tasks *tasks = part_state(loop, &task_kind);
    if (!request_remove(loop, &tasks->queues[rank], task.id >> RANK_BITS).fn)
        return -ESTALE;
    end_phase_if_empty(loop, tasks);
    return 0;
}

static void cancel_yield(rota_loop *loop, struct promise *promise, uint64_t id)
{
    rota_task_cancel((rota_task){loop, id});
    rota__promised_status(loop, -ECANCELED, promise);
}

rota_promise rota_yield(rota_loop *loop, rota_priority priority)
{
    static const struct promised_calls calls = {"its turn", cancel_yield};
    struct promise *promise;
    rota_task task = {0};
    int error = rota__promised_new(loop, &calls, &promise);
    if (!error)
        error = post(loop, priority, true, (struct call){rota__promised_done, promise}, &task);
    return rota__promised_start(loop, promise, error, task.id);
}
