/* Where promises begin: resolvers, the library's operations, and the program's handles. */
#include "async/promise.h"

rota_promise rota_promise_new(rota_loop *loop, rota_resolver *resolver)
{
    if (!resolver)
        return rota__rejected(loop, -EINVAL);
    *resolver = (rota_resolver){0};
    struct promise *promise = promise_new(loop, PROMISE_OWNED | PROMISE_RESOLVER);
    if (!promise)
        return failed_promise(loop, promise_refusal(loop));
    promise->on_cancel.fn = NULL;
    rota_promise handle = promise_handle(loop, promise);
    *resolver = (rota_resolver){loop, handle.id};
    return handle;
}

int rota_promise_resolve(rota_resolver resolver, rota_value value)
{
    struct promise *promise = promise_find(resolver.loop, resolver.id, PROMISE_RESOLVER);
    if (!promise) {
        int error = stale_error(resolver.loop);
        value_destroy(&value);
        return error;
    }
    promise->flags &= ~(uint32_t)PROMISE_RESOLVER;
    value_move(&promise->value, &value);
    promise_resolve(resolver.loop, promise);
    return 0;
}

int rota_promise_reject(rota_resolver resolver, int error)
{
    return error < 0 ? rota_promise_resolve(resolver, plain_value(error)) : -EINVAL;
}

int rota_promise_on_cancel(rota_resolver resolver, rota_fn *fn, void *arg)
{
    struct promise *promise = promise_find(resolver.loop, resolver.id, PROMISE_RESOLVER);
    if (!promise)
        return stale_error(resolver.loop);
    promise->on_cancel = (struct call){fn, arg};
    return 0;
}

rota_promise rota_promise_of(rota_loop *loop, rota_value value)
{
    if (UNLIKELY(value.destroy == rota__value_drop_promise))
        return (rota_promise){value.handle.loop, value.handle.id};
    struct promise *promise = promise_new(loop, PROMISE_OWNED);
    if (UNLIKELY(!promise)) {
        int error = promise_refusal(loop);
        value_destroy(&value);
        return failed_promise(loop, error);
    }
    value_move(&promise->value, &value);
    if (LIKELY(value.result >= 0))
        promise->flags |= PROMISE_SETTLED;
    else
        rota__promise_settle(loop, promise);
    return promise_handle(loop, promise);
}

rota_promise rota__rejected(rota_loop *loop, int error)
{
    struct promise *promise = promise_new(loop, PROMISE_OWNED);
    if (!promise)
        return failed_promise(loop, error);
    promise_reject(loop, promise, error);
    return promise_handle(loop, promise);
}

int rota__promised_new(rota_loop *loop, struct promise **promise)
{
    *promise = promise_new(loop, PROMISE_OWNED | PROMISE_OPERATION);
    return *promise ? 0 : promise_refusal(loop);
}

rota_promise rota__promised_start(rota_loop *loop, struct promise *promise, int error,
                                  promised_cancel_fn *cancel, uint64_t id)
{
    if (!promise)
        return failed_promise(loop, error);
    promise->operation.cancel = cancel;
    promise->operation.id = id;
    if (error < 0)
        rota__promised_status(loop, error, promise);
    return promise_handle(loop, promise);
}

void rota__promised_finish(rota_loop *loop, struct promise *promise, rota_value value)
{
    if (UNLIKELY(!part_find(loop, &rota__promise_kind))) {
        value_destroy(&value);
    } else if (UNLIKELY(promise->flags & PROMISE_SETTLED)) {
        rota__promise_release(loop, promise);
        value_destroy(&value);
    } else {
        promise->flags &= ~(uint32_t)PROMISE_OPERATION;
        value_move(&promise->value, &value);
        promise_resolve(loop, promise);
    }
}

void rota__promised_status(rota_loop *loop, int status, void *promise)
{
    rota__promised_finish(loop, promise, plain_value(status));
}

void rota__promised_done(rota_loop *loop, void *promise)
{
    rota__promised_status(loop, 0, promise);
}

bool rota__promised_is_wanted(const struct promise *promise)
{
    return promise_is_wanted(promise);
}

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
    promise_free(loop, alias);
    return target;
}

/* It has no object to wait in until the drain ends, so it is given one if that can be had. */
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
    if (promise->flags & PROMISE_SETTLED)
        rota__promise_release(handle.loop, promise);
    else
        promise->holds--;
    return 0;
}

void rota__promise_abandon(rota_promise handle)
{
    struct promise *promise = promise_take(handle.loop, handle);
    if (!promise)
        return;
    promise->flags |= PROMISE_HANDLED;
    if (promise->holds == 1 && !promise->reactions)
        rota__promise_cancel(handle.loop, promise);
    rota__promise_release(handle.loop, promise);
}
