/* Trees of async functions that pass messages, hold permits, open scopes and call each other under
 * limits, while their roots are cancelled. Each has a script of its own, so what it does depends
 * on nothing but its seed and the outcomes of its awaits. */
#include "driver.h"

#include <string.h>

enum {
    CHANNELS = 3,
    PERMITS = 2,
    MOST_ROOTS = 12,
    MOST_ACTORS = 300,
    MOST_MESSAGES = 1024,
    DEEPEST = 3,
    MOST_STEPS = 6,
};

enum fate { FATE_UNKNOWN, FATE_SENT, FATE_REFUSED };

struct message {
    enum fate fate;
    bool heard;
    bool destroyed;
};

struct actor {
    struct actor *parent;
    uint64_t script;
    int depth;
    int running; /* itself and its descendants */
};

struct root {
    struct actor *actor;
    rota_promise promise;
    bool cancelled;
};

static struct stage {
    rota_channel channels[CHANNELS];
    rota_semaphore semaphore;
    bool is_out[PERMITS];
    struct root roots[MOST_ROOTS];
    struct actor actors[MOST_ACTORS];
    struct message messages[MOST_MESSAGES];
    size_t root_count, actor_count, message_count;
    size_t steps, cancel_at;
    bool has_dropped;
    bool is_cleared;
} stage;

static size_t pick(struct actor *actor, size_t count)
{
    actor->script = actor->script * UINT64_C(6364136223846793005) + 1;
    return (size_t)(actor->script >> 33) % count;
}

static rota_duration pick_delay(struct actor *actor)
{
    return rota_ms((int64_t)pick(actor, 4));
}

static rota_channel pick_channel(struct actor *actor)
{
    return stage.channels[pick(actor, CHANNELS)];
}

/* NULL when there are enough. */
static struct actor *new_actor(struct actor *parent, uint64_t script)
{
    if (stage.actor_count == MOST_ACTORS || (parent && parent->depth == DEEPEST))
        return NULL;
    struct actor *actor = &stage.actors[stage.actor_count++];
    *actor = (struct actor){parent, script, parent ? parent->depth + 1 : 0};
    return actor;
}

static void count_running(struct actor *actor, int change)
{
    for (; actor; actor = actor->parent)
        actor->running += change;
}

static rota_value do_nothing(rota_loop *loop, void *arg)
{
    (void)loop, (void)arg;
    return rota_result(0);
}

/* The work may lose a race or be stopped by a limit, at any depth. */
static rota_promise limited(struct actor *actor, rota_promise work)
{
    switch (pick(actor, 7)) {
    case 0:
        return rota_timeout(limited(actor, work), pick_delay(actor));
    case 1:
        return rota_cancel_on(work, rota_yield(run.loop, ROTA_USER_VISIBLE));
    case 2:
        return rota_cancel_on(work, rota_promise_of(run.loop, rota_result(-EINTR)));
    case 3:
        return rota_finally(limited(actor, work), do_nothing, NULL, NULL);
    default:
        return work;
    }
}

static void destroy_message(rota_value *value)
{
    struct message *message = value->owner;
    EXPECT(!message->destroyed);
    message->destroyed = true;
}

static void hear(rota_value *value)
{
    if (value->destroy == destroy_message) {
        struct message *message = value->owner;
        EXPECT(!message->heard && !message->destroyed && value->result == message - stage.messages);
        message->heard = true;
    }
}

static int64_t send_one(struct actor *actor)
{
    if (stage.message_count == MOST_MESSAGES)
        return 0;
    struct message *message = &stage.messages[stage.message_count];
    rota_value value = {(int64_t)stage.message_count++, .destroy = destroy_message,
                        .owner = message};
    int64_t result =
        rota_await(limited(actor, rota_channel_send(pick_channel(actor), value)), NULL);
    message->fate = result == 0 ? FATE_SENT : FATE_REFUSED;
    return result;
}

static int64_t receive_some(struct actor *actor)
{
    static rota_promise (*const combiners[])(rota_loop *, const rota_promise *, size_t) = {
        rota_race, rota_any, rota_all, rota_all_settled};
    size_t how = pick(actor, 2 * COUNT_OF(combiners));
    rota_promise receives[3];
    size_t count = how < COUNT_OF(combiners) ? 1 + pick(actor, COUNT_OF(receives)) : 1;
    for (size_t i = 0; i < count; i++)
        receives[i] = limited(actor, rota_channel_receive(pick_channel(actor)));
    rota_promise work =
        how < COUNT_OF(combiners) ? combiners[how](run.loop, receives, count) : receives[0];
    if (pick(actor, 8) == 0) {
        stage.has_dropped = true;
        rota_promise_drop(work);
        return 0;
    }
    rota_value value;
    int64_t result = rota_await(limited(actor, work), &value);
    bool is_list = (how == 2 || how == 3) && result >= 0;
    for (size_t i = 0; i < (is_list ? value.count : 1); i++)
        hear(is_list ? &value.items[i] : &value);
    rota_value_free(&value);
    return result;
}

static int64_t hold_permit(struct actor *actor)
{
    rota_value permit;
    int64_t number = rota_await(limited(actor, rota_semaphore_acquire(stage.semaphore)), &permit);
    if (number < 0)
        return number;
    EXPECT(number < PERMITS && !stage.is_out[number]);
    stage.is_out[number] = true;
    int64_t result = rota_await(rota_sleep(run.loop, pick_delay(actor)), NULL);
    stage.is_out[number] = false;
    rota_value_free(&permit);
    return result;
}

static rota_value perform(rota_loop *loop, void *arg);

static rota_promise call(struct actor *callee)
{
    return callee ? rota_async(run.loop, perform, callee) : rota_yield(run.loop, ROTA_USER_VISIBLE);
}

static void choose_helpers(struct actor *actor, struct actor **helpers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        helpers[i] = new_actor(actor, pick(actor, 1 << 30));
}

/* With no memory, a link may be missing between a function and whatever would wait for it. */
static void expect_ended(struct actor *const *helpers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        EXPECT(!helpers[i] || helpers[i]->running == 0 || run.starved);
}

static int64_t call_some(struct actor *actor)
{
    struct actor *callees[2];
    size_t count = 1 + pick(actor, COUNT_OF(callees));
    choose_helpers(actor, callees, count);
    rota_promise calls[2] = {call(callees[0])};
    if (count == 2)
        calls[1] = limited(actor, call(callees[1]));
    rota_promise work = count == 2 ? rota_all_settled(run.loop, calls, 2) : calls[0];
    bool cancels = pick(actor, 6) == 0;
    if (cancels)
        rota_promise_cancel(work);
    int64_t result = rota_await(limited(actor, work), NULL);
    expect_ended(callees, count);
    return cancels && !rota_async_is_cancelled(run.loop) ? 0 : result;
}

static int64_t take_step(struct actor *actor, int scopes);

static int64_t use_scope(struct actor *actor, int scopes)
{
    rota_scope scope;
    int error =
        rota_scope_open(run.loop, pick(actor, 3) ? rota_forever() : pick_delay(actor), &scope);
    if (error)
        return error;
    struct actor *children[3];
    size_t count = pick(actor, COUNT_OF(children) + 1);
    choose_helpers(actor, children, count);
    for (size_t i = 0; i < count && children[i]; i++)
        rota_scope_start(scope, perform, children[i]);
    int64_t body = pick(actor, 2) ? take_step(actor, scopes + 1) : 0;
    if (body == -ECANCELED || pick(actor, 6) == 0)
        rota_scope_cancel(scope);
    /* It returns, and leaves the scope open. */
    if (body == -EDOM || pick(actor, 8) == 0)
        return -EDOM;
    int64_t result = rota_await(limited(actor, rota_scope_join(scope)), NULL);
    expect_ended(children, count);
    return body == -ECANCELED ? body : result;
}

/* Nothing is cancelled without a cause. */
static int64_t nap(int scopes)
{
    int64_t result = rota_await(rota_yield(run.loop, ROTA_USER_VISIBLE), NULL);
    EXPECT(result == 0 || scopes > 0 || rota_async_is_cancelled(run.loop) || run.starved);
    return result;
}

static int64_t take_step(struct actor *actor, int scopes)
{
    run.callbacks++;
    switch (pick(actor, 11)) {
    case 0:
    case 1:
    case 2:
        return send_one(actor);
    case 3:
    case 4:
        return receive_some(actor);
    case 5:
        return hold_permit(actor);
    case 6:
    case 7:
        return call_some(actor);
    case 8:
        return nap(scopes);
    default:
        return scopes < 2 ? use_scope(actor, scopes) : 0;
    }
}

/* Some clean up after a cancellation, and some hide it from their callers. */
static rota_value perform(rota_loop *loop, void *arg)
{
    struct actor *actor = arg;
    int64_t result = 0;
    count_running(actor, 1);
    for (size_t steps = pick(actor, MOST_STEPS); steps > 0; steps--) {
        result = take_step(actor, 0);
        if (result == -ECANCELED || result == -EDOM)
            break;
    }
    if (result == -ECANCELED && pick(actor, 2))
        rota_await(rota_yield(loop, ROTA_USER_VISIBLE), NULL);
    count_running(actor, -1);
    return rota_result(pick(actor, 4) ? 0 : -EIO);
}

static rota_value end_root(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop;
    struct root *root = arg;
    EXPECT(root->actor->running == 0 || run.starved);
    rota_value_free(&value);
    return rota_result(0);
}

static void start_root(void)
{
    struct actor *actor = stage.root_count < MOST_ROOTS ? new_actor(NULL, choose(1 << 30)) : NULL;
    if (!actor)
        return;
    struct root *root = &stage.roots[stage.root_count++];
    *root = (struct root){actor, rota_async(run.loop, perform, actor)};
    root->promise = rota_then_catch(root->promise, end_root, end_root, root, NULL);
}

static void cancel_root(struct root *root)
{
    if (!root->cancelled)
        rota_promise_cancel(root->promise);
    root->cancelled = true;
}

/* Every callback and microtask is slower than the limit that this is given. */
static void after_step(rota_loop *loop, const rota_culprit *culprit, rota_duration elapsed,
                       void *arg)
{
    (void)loop, (void)culprit, (void)elapsed, (void)arg;
    if (++stage.steps == stage.cancel_at && stage.root_count)
        cancel_root(&stage.roots[0]);
}

void cancel_at_step(size_t step)
{
    stage.cancel_at = stage.steps + step;
    rota_on_slow_callback(run.loop, (rota_duration){1}, after_step, NULL);
}

size_t steps_counted(void)
{
    return stage.steps;
}

bool may_go_unhandled(int64_t error)
{
    return stage.has_dropped && (error == -ROTA_EEOF || error == -EINTR || error == -ECANCELED);
}

static void start(void)
{
    memset(&stage, 0, sizeof stage);
    EXPECT(rota_channel_new(run.loop, 0, &stage.channels[0]) == 0);
    EXPECT(rota_channel_new(run.loop, 1 + choose(3), &stage.channels[1]) == 0);
    rota_shared_channel *shared;
    EXPECT(rota_shared_channel_new(choose(3), &shared) == 0);
    EXPECT(rota_channel_attach(run.loop, shared, &stage.channels[2]) == 0);
    rota_shared_channel_release(shared);
    EXPECT(rota_semaphore_new(run.loop, PERMITS, &stage.semaphore) == 0);
}

static void act(void)
{
    if (stage.is_cleared)
        return;
    if (stage.root_count < 3 || one_in(2))
        start_root();
    else if (one_in(2))
        cancel_root(&stage.roots[choose(stage.root_count)]);
    else if (one_in(8))
        rota_channel_close(stage.channels[choose(CHANNELS)]);
    else if (one_in(4) && !stage.cancel_at)
        cancel_at_step(choose_size(200));
}

/* One cancellation is enough, however deep the tree is and whatever it was doing. */
static void at_rest(void)
{
    for (size_t i = 0; i < stage.root_count; i++)
        EXPECT(!stage.roots[i].cancelled || stage.roots[i].actor->running == 0 || run.starved);
}

static void check_nothing_is_lost(void)
{
    rota_value values[PERMITS];
    for (size_t i = 0; i < CHANNELS; i++) {
        while (rota_channel_try_receive(stage.channels[i], values) == 0) {
            hear(values);
            rota_value_free(values);
        }
    }
    for (size_t i = 0; i < stage.message_count && !run.starved; i++)
        EXPECT(stage.messages[i].heard == (stage.messages[i].fate == FATE_SENT));
    for (size_t i = 0; i < PERMITS; i++)
        EXPECT(rota_semaphore_try_acquire(stage.semaphore, &values[i]) >= 0);
    for (size_t i = 0; i < PERMITS; i++)
        rota_value_free(&values[i]);
}

static void wind_down(void)
{
    bool is_running = false;
    for (size_t i = 0; i < stage.root_count; i++) {
        is_running |= stage.roots[i].actor->running > 0;
        cancel_root(&stage.roots[i]);
    }
    for (size_t i = 0; i < CHANNELS && run.starved; i++)
        rota_channel_close(stage.channels[i]);
    if (!is_running && !stage.is_cleared)
        check_nothing_is_lost();
    stage.is_cleared |= !is_running;
}

static void check(void)
{
    for (size_t i = 0; i < stage.root_count; i++)
        EXPECT(stage.roots[i].actor->running == 0);
    for (size_t i = 0; i < stage.message_count; i++)
        EXPECT(stage.messages[i].destroyed);
}

const struct subject function_subject = {act, wind_down, check, start, .at_rest = at_rest};
