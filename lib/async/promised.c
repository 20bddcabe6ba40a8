/* Promises that the library's operations settle. */
#include "async/promised.h"

#include "async/promise.h"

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
        /* The loop is being freed, and its promises are gone already. */
        value_destroy(&value);
    } else if (UNLIKELY(promise->flags & PROMISE_SETTLED)) {
        /* rota__promise_abort() has rejected it, and left a hold for this call. */
        rota__promise_release(loop, promise);
        value_destroy(&value);
    } else {
        ASSERT(promise->flags & PROMISE_OPERATION);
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
