/* Promises that depend on a timer. */
#include "async/promise.h"

static void cancel_sleep(rota_loop *loop, struct promise *promise, uint64_t id)
{
    rota_timer_cancel((rota_timer){loop, id});
    rota__promised_status(loop, -ECANCELED, promise);
}

rota_promise rota_sleep(rota_loop *loop, rota_duration delay)
{
    struct promise *promise;
    rota_timer timer = {0};
    int error = rota__promised_new(loop, &promise);
    if (!error)
        error = rota_timer_start(loop, delay, rota__promised_done, promise, &timer);
    return rota__promised_start(loop, promise, error, cancel_sleep, timer.id);
}

static void finish_in_time(rota_loop *loop, void *arg)
{
    struct promise *promise = promise_begin_step(arg);
    rota_timer_cancel(promise->timer);
    rota__promise_settle(loop, promise);
}

static void time_out(rota_loop *loop, void *arg)
{
    struct promise *promise = arg;
    struct promise *source = promise->source;
    if (!source) /* the source has settled, and the step is queued */
        return;
    promise_unsubscribe(promise);
    /* The operation stops first, so that a handler can start another in its place. */
    if (!promise_is_wanted(source))
        rota__promise_cancel(loop, source);
    promise_reject(loop, promise, -ETIMEDOUT);
}

rota_promise rota_timeout(rota_promise source, rota_duration limit)
{
    rota_loop *loop = source.loop;
    if (!loop_is_usable(loop))
        return failed_promise(loop, rota__promise_error(loop, source));
    if (limit.ns == NEVER)
        return rota_then(source, NULL, NULL, NULL);
    struct promise *promise = promise_new(loop, PROMISE_OWNED);
    int error =
        promise ? rota_timer_start(loop, limit, time_out, promise, &promise->timer) : -ENOMEM;
    if (error) {
        if (promise)
            promise_free(loop, promise);
        rota__promise_abandon(source);
        return rota__rejected(loop, error);
    }
    promise->step = finish_in_time;
    promise_wait_for(loop, promise, source);
    return promise_handle(loop, promise);
}
