/* Promises that the program settles itself. */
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
    /* With no reaction, settling only sets the flag. This saves 5% of the instructions of
     * await/functions/1 in rota-micro. */
    if (LIKELY(value.result >= 0))
        promise_settle_at_once(promise, 0);
    else
        rota__promise_settle(loop, promise);
    return promise_handle(loop, promise);
}
