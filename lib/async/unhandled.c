/* Rejections that have no handler when the drain ends. */
#include "async/promise.h"
#include "core/callback.h"

static void report(rota_loop *loop, const struct promises *promises, const rota_value *reason)
{
    if (!promises->on_unhandled) {
        loop->failure = -ROTA_EUNHANDLED;
        return;
    }
    callback_begin(loop, "unhandled rejection", (any_fn *)promises->on_unhandled);
    promises->on_unhandled(loop, reason, promises->unhandled_arg);
    callback_end(loop);
}

static void report_all(rota_loop *loop)
{
    struct promises *promises = promises_of(loop);
    struct promise *promise = promises->first_unhandled;
    promises->first_unhandled = NULL;
    for (struct promise *next; promise; promise = next) {
        next = promise->next;
        bool expected = loop->freeing && promise->value.result == -ECANCELED;
        if (!(promise->flags & PROMISE_HANDLED) && !expected)
            report(loop, promises, &promise->value);
        rota__promise_release(loop, promise);
    }
}

void rota__promise_watch_rejection(rota_loop *loop, struct promise *promise)
{
    struct promises *promises = promises_of(loop);
    promise->holds++;
    promise->next = NULL;
    *(promises->first_unhandled ? &promises->last_unhandled->next : &promises->first_unhandled) =
        promise;
    promises->last_unhandled = promise;
    loop->after_drain = report_all;
}

int rota_on_unhandled_rejection(rota_loop *loop, rota_unhandled_fn *fn, void *arg)
{
    int error = rota__promises_open(loop);
    if (error)
        return error;
    promises_of(loop)->on_unhandled = fn;
    promises_of(loop)->unhandled_arg = arg;
    return 0;
}
