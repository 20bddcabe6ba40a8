/* Limits on work: a timeout, or another promise as a trigger. */
#include "async/promise.h"

/* What a trigger has taken goes back, unless it is what stopped the work. */
static void free_trigger(rota_loop *loop, struct promise *trigger, bool has_stopped_work)
{
    rota_value value = trigger->value;
    promise_free(loop, trigger);
    if (has_stopped_work)
        rota__value_hear(loop, &value);
    value_destroy(&value);
}

/* The trigger's own step frees it if that is queued. */
static void remove_limit(rota_loop *loop, struct promise *promise, bool has_stopped_work)
{
    struct promise *trigger = promise->limit.partner;
    if (promise->limit.timer.loop)
        rota_timer_cancel(promise->limit.timer);
    if (!trigger)
        return;
    promise->limit.partner = trigger->limit.partner = NULL;
    if (trigger->flags & PROMISE_QUEUED) {
        value_return_loans(&trigger->value);
    } else if (!trigger->source) {
        free_trigger(loop, trigger, has_stopped_work && trigger->limit.reason);
    } else {
        struct promise *source = promise_take_source(trigger);
        promise_free(loop, trigger);
        promise_let_go(loop, source, UNHEARD_LOST);
    }
}

static void finish(rota_loop *loop, void *arg)
{
    struct promise *promise = promise_begin_step(arg);
    bool was_stopped = promise->limit.reason &&
                       (!cancelling_was_too_late(promise) || value_is_lent(&promise->value));
    remove_limit(loop, promise, was_stopped);
    rota_value unwanted = plain_value(0);
    if (was_stopped) {
        unwanted = promise->value;
        promise->value = plain_value(promise->limit.reason);
    }
    rota__promise_settle(loop, promise);
    value_destroy(&unwanted);
}

/* An async function may have borrowed from whoever waits here, so it has to return first. Anything
 * else stops before the rejection, so that a handler can start the same operation again. */
static void stop_work(rota_loop *loop, struct promise *promise, int reason)
{
    struct promise *work = promise_take_source(promise);
    bool is_shared = work->holds > 1 || work->reactions.first;
    bool must_wait = !is_shared && rota__promise_stop(loop, work);
    bool was_too_late = work->flags & PROMISE_SETTLED && work->value.result != -ECANCELED;
    if (must_wait || was_too_late) {
        promise->limit.reason = reason;
        promise->flags |= PROMISE_INTERRUPTED;
        promise_subscribe(loop, promise, work);
        return;
    }
    promise_let_go(loop, work, UNHEARD_LOST);
    remove_limit(loop, promise, true);
    promise_reject(loop, promise, reason);
}

static void time_out(rota_loop *loop, void *arg)
{
    struct promise *promise = arg;
    if (promise->source) /* or else the work has settled, and the step is queued */
        stop_work(loop, promise, -ETIMEDOUT);
}

static void pull_trigger(rota_loop *loop, void *arg)
{
    struct promise *trigger = promise_begin_step(arg);
    struct promise *promise = trigger->limit.partner;
    if (!promise) {
        free_trigger(loop, trigger, false);
        return;
    }
    /* Freeing the loop cancels the work in its own time. */
    if (!promise->source || loop->freeing)
        return;
    int reason = trigger->value.result < 0 ? (int)trigger->value.result : -ECANCELED;
    /* After a cancellation from further down, it is not the trigger that stops the work. */
    if (!(promise->flags & PROMISE_INTERRUPTED))
        trigger->limit.reason = reason;
    stop_work(loop, promise, reason);
}

static struct promise *limit_new(rota_loop *loop, uint32_t flags, rota_fn *step)
{
    struct promise *promise = promise_new(loop, flags | PROMISE_RELAY);
    if (promise) {
        promise->step = step;
        promise->limit.timer = (rota_timer){0};
        promise->limit.partner = NULL;
        promise->limit.reason = 0;
    }
    return promise;
}

/* With no memory or no loop for a limit, an async function is still waited for, through its own
 * promise. */
static COLD rota_promise refuse(rota_promise work, struct promise *promise, int error)
{
    rota_loop *loop = work.loop;
    if (loop && loop->freeing)
        return work;
    if (!loop_is_usable(loop))
        return failed_promise(loop, rota__promise_error(loop, work));
    if (promise)
        promise_free(loop, promise);
    struct promise *started = promise_find(loop, work.id, PROMISE_OWNED);
    if (started && !(started->flags & PROMISE_ALIAS) && started->holds == 1 &&
        !started->reactions.first) {
        started->flags |= PROMISE_HANDLED;
        if (rota__promise_stop(loop, started))
            return work;
    }
    rota__promise_abandon(work);
    return rota__rejected(loop, error);
}

rota_promise rota_timeout(rota_promise work, rota_duration limit)
{
    rota_loop *loop = work.loop;
    struct promise *promise = limit_new(loop, PROMISE_OWNED, finish);
    int error = promise ? 0 : -ENOMEM;
    if (!error && limit.ns != NEVER)
        error = rota_timer_start(loop, limit, time_out, promise, &promise->limit.timer);
    if (error)
        return refuse(work, promise, error);
    promise_wait_for(loop, promise, work);
    return promise_handle(loop, promise);
}

rota_promise rota_cancel_on(rota_promise work, rota_promise when)
{
    rota_loop *loop = work.loop;
    struct promise *promise = limit_new(loop, PROMISE_OWNED, finish);
    struct promise *trigger = promise ? limit_new(loop, 0, pull_trigger) : NULL;
    if (!trigger) {
        rota__promise_abandon(when);
        return refuse(work, promise, -ENOMEM);
    }
    promise->limit.partner = trigger;
    trigger->limit.partner = promise;
    promise_wait_for(loop, promise, work);
    promise_wait_for(loop, trigger, when);
    return promise_handle(loop, promise);
}
