/* Resolving a promise with another promise, in the same steps as JavaScript takes. */
#include "async/promise.h"

static void forward(rota_loop *loop, void *arg)
{
    rota__promise_settle(loop, promise_begin_step(arg));
}

static void subscribe_to_target(rota_loop *loop, void *arg)
{
    struct promise *promise = promise_begin_step(arg);
    promise->step = forward;
    promise->flags &= ~(uint32_t)PROMISE_ADOPTING;
    promise_subscribe(loop, promise, promise->target);
}

void rota__promise_adopt(rota_loop *loop, struct promise *promise, struct promise *target)
{
    ASSERT(target->holds > 0 && !(target->flags & PROMISE_ALIAS));
    if (target == promise) {
        promise->holds--;
        promise_reject(loop, promise, -EDEADLK);
        return;
    }
    promise->flags |= PROMISE_RELAY | PROMISE_ADOPTING;
    promise->target = target;
    promise->step = subscribe_to_target;
    promise_queue(loop, promise);
}

void rota__promise_adopt_value(rota_loop *loop, struct promise *promise)
{
    rota_promise handle = {promise->value.handle.loop, promise->value.handle.id};
    struct promise *target = promise_take(loop, handle);
    if (!target)
        target = rota__promise_outlast(loop, &handle, 1);
    if (target)
        rota__promise_adopt(loop, promise, target);
    else
        promise_reject(loop, promise, rota__promise_error(loop, handle));
}
