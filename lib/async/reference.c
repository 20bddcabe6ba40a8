/* The program's handles to promises: duplicating, dropping and cancelling them. */
#include "async/promise.h"

/* Whether failed_promise() made it. */
static bool is_failed(rota_promise handle)
{
    return handle.id > 0 && handle.id <= INT32_MAX;
}

int rota__promise_error(const rota_loop *loop, rota_promise handle)
{
    if (is_failed(handle))
        return -(int)handle.id;
    if (!handle.loop)
        return -ESTALE;
    if (handle.loop != loop)
        return -EXDEV;
    return loop_is_usable(loop) ? -ESTALE : rota__loop_refusal(loop);
}

rota_promise rota_promise_dup(rota_promise handle)
{
    rota_loop *loop = handle.loop;
    struct promise *promise = promise_find(loop, handle.id, PROMISE_OWNED);
    if (!promise)
        return failed_promise(loop, rota__promise_error(loop, handle));
    struct promise *alias = promise_new(loop, PROMISE_OWNED | PROMISE_ALIAS);
    if (!alias)
        return failed_promise(loop, -ENOMEM);
    alias->target = promise->flags & PROMISE_ALIAS ? promise->target : promise;
    alias->target->holds++;
    return promise_handle(loop, alias);
}

struct promise *rota__promise_take_alias(rota_loop *loop, struct promise *alias)
{
    struct promise *target = alias->target;
    ASSERT(target->holds > 0 && !(target->flags & (PROMISE_ALIAS | PROMISE_SPARE)));
    promise_free(loop, alias);
    return target;
}

/* A failed handle has no promise behind it, so this makes one to report as unhandled. */
static int drop_failed(rota_loop *loop, int error)
{
    struct promise *promise = promise_new(loop, 0);
    if (promise)
        promise_reject(loop, promise, error);
    else if (loop_is_usable(loop))
        loop->failure = -ROTA_EUNHANDLED;
    return error;
}

int rota_promise_drop(rota_promise handle)
{
    struct promise *promise = promise_take(handle.loop, handle);
    if (!promise) {
        int error = rota__promise_error(handle.loop, handle);
        return is_failed(handle) ? drop_failed(handle.loop, error) : error;
    }
    promise_let_go(handle.loop, promise, UNHEARD_DROPPED);
    return 0;
}

void rota__promise_abandon(rota_promise handle)
{
    struct promise *promise = promise_take(handle.loop, handle);
    if (!promise)
        return;
    promise->flags |= PROMISE_HANDLED;
    if (promise->holds == 1 && !promise->reactions.first)
        rota__promise_cancel(handle.loop, promise);
    rota__promise_release(handle.loop, promise);
}

int rota_promise_cancel(rota_promise handle)
{
    struct promise *promise = promise_find(handle.loop, handle.id, PROMISE_OWNED);
    if (!promise)
        return rota__promise_error(handle.loop, handle);
    if (promise->flags & PROMISE_ALIAS)
        promise = promise->target;
    if (promise->flags & PROMISE_SETTLED)
        return -EALREADY;
    promise->flags |= PROMISE_HANDLED;
    rota__promise_cancel(handle.loop, promise);
    return 0;
}

void rota__value_drop_promise(rota_value *value)
{
    rota_promise_drop((rota_promise){value->handle.loop, value->handle.id});
}

rota_value rota_result_of(rota_promise promise)
{
    return (rota_value){.handle = {promise.loop, promise.id}, .destroy = rota__value_drop_promise};
}
