/* Promises that the library's operations settle. */
#include "async/promised.h"

#include "async/operation_promise.h"

static rota_promise rejected(rota_loop *loop, int error, uint32_t flags)
{
    struct promise *promise = promise_new(loop, PROMISE_OWNED | flags);
    if (!promise)
        return failed_promise(loop, error);
    promise_reject(loop, promise, error);
    return promise_handle(loop, promise);
}

rota_promise rota__rejected(rota_loop *loop, int error)
{
    return rejected(loop, error, 0);
}

rota_promise rota__rejected_quietly(rota_loop *loop, int error)
{
    return rejected(loop, error, PROMISE_HANDLED);
}

int rota__promised_new(rota_loop *loop, const struct promised_calls *calls,
                       struct promise **promise)
{
    *promise = operation_promise_new(loop, calls);
    return *promise ? 0 : promise_refusal(loop);
}

rota_promise rota__promised_start(rota_loop *loop, struct promise *promise, int error, uint64_t id)
{
    if (!promise)
        return failed_promise(loop, error);
    if (promise->flags & PROMISE_OPERATION)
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

void rota__promised_lend(rota_loop *loop, struct promise *promise, const rota_value *value,
                         struct lender lender)
{
    promise->lender = lender;
    value_move(&promise->value, value);
    operation_settle(loop, promise, PROMISE_LENT | PROMISE_HANDLED);
}

void rota__promised_status(rota_loop *loop, int status, void *promise)
{
    rota__promised_finish(loop, promise, rota_result(status));
}

void rota__promised_done(rota_loop *loop, void *promise)
{
    rota__promised_status(loop, 0, promise);
}
