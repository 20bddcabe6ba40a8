/* Frames. They fall on the multiples of their period, and those that are missed are skipped. */
#include "schedule/frame.h"

#include "core/callback.h"
#include "core/culprit.h"
#include "core/handle.h"
#include "core/pace.h"
#include "core/requests.h"
#include "core/timer.h"

enum { DEFAULT_RATE = 60 };

struct frames {
    struct queue requests;
    rota_timer alarm;
    int64_t period;
    int64_t deadline; /* NEVER unless a request waits for the next frame */
    rota_frame_fn *render;
    void *render_arg;
};

static struct kind frame_kind;

static void set_deadline(rota_loop *loop, struct frames *frames, int64_t deadline)
{
    frames->deadline = deadline;
    loop->phases[PHASE_FRAME] = NULL;
    rota__alarm_set(frames->alarm, deadline);
}

static int64_t latest_frame_time(const rota_loop *loop, const struct frames *frames)
{
    return loop_now(loop) / frames->period * frames->period;
}

static void schedule(rota_loop *loop, struct frames *frames)
{
    set_deadline(loop, frames, time_after(latest_frame_time(loop, frames), frames->period));
}

static void run_frame(rota_loop *loop)
{
    struct frames *frames = part_state(loop, &frame_kind);
    rota_duration time = {latest_frame_time(loop, frames)};
    set_deadline(loop, frames, NEVER);
    for (uint64_t end = frames->requests.tail; frames->requests.head < end;) {
        struct call call = request_take_first(loop, &frames->requests);
        rota_frame_fn *fn = (rota_frame_fn *)(any_fn *)call.fn;
        CALL_BACK(loop, "frame", fn, loop, time, call.arg);
        rota__loop_flush(loop);
    }
    if (queue_is_empty(&frames->requests))
        set_deadline(loop, frames, NEVER);
    CALL_BACK(loop, "render", frames->render, loop, time, frames->render_arg);
}

static void fall_due(rota_loop *loop, void *unused)
{
    (void)unused;
    loop->phases[PHASE_FRAME] = run_frame;
}

bool rota__frame_claim_turn(rota_loop *loop, int64_t now)
{
    if (!part_find(loop, &frame_kind))
        return false;
    const struct frames *frames = part_state(loop, &frame_kind);
    if (now >= frames->deadline)
        fall_due(loop, NULL);
    return now >= frames->deadline;
}

static int open_frames(rota_loop *loop, void *state)
{
    struct frames *frames = state;
    frames->period = SECOND / DEFAULT_RATE;
    frames->deadline = NEVER;
    return rota__alarm_new(loop, fall_due, NULL, &frames->alarm);
}

static void trim_frames(rota_loop *loop, void *state)
{
    rota__queue_trim(&((struct frames *)state)->requests, &loop->memory);
}

static void close_frames(rota_loop *loop, void *state)
{
    rota__memory_free(&loop->memory, ((struct frames *)state)->requests.calls);
}

static void tally_frames(rota_loop *loop, void *state, rota_stats *stats)
{
    (void)loop;
    rota__stats_count(stats, "frame", queue_live_calls(&((struct frames *)state)->requests));
}

static void list_frames(rota_loop *loop, void *state, struct listing *listing)
{
    (void)loop;
    rota__listing_add_queue(listing, "frame", &((struct frames *)state)->requests);
}

static struct kind frame_kind = {
    .tally = tally_frames,
    .list = list_frames,
    .state_size = sizeof(struct frames),
    .open = open_frames,
    .trim = trim_frames,
    .close = close_frames,
};

/* NULL on failure. */
static struct frames *find_frames(rota_loop *loop, int *error)
{
    void *state = NULL;
    if ((*error = loop_check(loop)) == 0)
        *error = rota__part_open(loop, &frame_kind, &state);
    return state;
}

int rota_frame_request(rota_loop *loop, rota_frame_fn *fn, void *arg, rota_frame *frame)
{
    int error = -EINVAL;
    struct frames *frames = fn ? find_frames(loop, &error) : NULL;
    if (!frames)
        return error;
    uint64_t id;
    error = request_add(loop, &frames->requests, (struct call){(rota_fn *)(any_fn *)fn, arg}, &id);
    if (error)
        return error;
    if (frames->deadline == NEVER)
        schedule(loop, frames);
    if (frame)
        *frame = (rota_frame){loop, id};
    return 0;
}

int rota_frame_cancel(rota_frame frame)
{
    rota_loop *loop = frame.loop;
    if (!loop_is_usable(loop) || !part_find(loop, &frame_kind))
        return stale_error(loop);
    struct frames *frames = part_state(loop, &frame_kind);
    if (!request_remove(loop, &frames->requests, frame.id).fn)
        return -ESTALE;
    if (queue_is_empty(&frames->requests))
        set_deadline(loop, frames, NEVER);
    return 0;
}

int rota_frame_set_rate(rota_loop *loop, double per_second)
{
    int error = -EINVAL;
    bool valid = per_second >= 0.001 && per_second <= 100000;
    struct frames *frames = valid ? find_frames(loop, &error) : NULL;
    if (!frames)
        return error;
    frames->period = (int64_t)((double)SECOND / per_second);
    if (frames->deadline != NEVER && frames->deadline > loop_now(loop))
        schedule(loop, frames);
    return 0;
}

int rota_frame_on_render(rota_loop *loop, rota_frame_fn *fn, void *arg)
{
    int error;
    struct frames *frames = find_frames(loop, &error);
    if (!frames)
        return error;
    frames->render = fn;
    frames->render_arg = arg;
    return 0;
}
