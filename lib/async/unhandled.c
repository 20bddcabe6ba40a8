#include "async/unhandled.h"

#include "async/promise.h"
#include "core/culprit.h"

#include <stdio.h>

struct unhandled *rota__unhandled(void)
{
    static _Thread_local struct unhandled latest;
    return &latest;
}

static void report(rota_loop *loop, const struct promise *promise)
{
    const struct promises *promises = promises_of(loop);
    /* Of several that end a run, the first is the likeliest cause. */
    if (promises->on_unhandled || loop->failure != -ROTA_EUNHANDLED)
        *rota__unhandled() =
            (struct unhandled){(int)LARGER(promise->value.result, INT32_MIN),
                               promise->flags & FUNCTION_RETURNED ? promise->function.name : NULL};
    if (!promises->on_unhandled) {
        loop->failure = -ROTA_EUNHANDLED;
        return;
    }
    callback_begin(loop, "unhandled rejection", (any_fn *)promises->on_unhandled);
    promises->on_unhandled(loop, &promise->value, promises->unhandled_arg);
    callback_end(loop);
}

void rota__report_unhandled(rota_loop *loop)
{
    struct fifo rejections = fifo_take_all(&promises_of(loop)->rejections);
    while (rejections.first) {
        struct promise *promise =
            CONTAINER_OF(fifo_take_first(&rejections), struct promise, rejection_node);
        ASSERT(promise->flags & PROMISE_SETTLED && promise->value.result < 0);
        promise->flags &= ~(uint32_t)PROMISE_UNREPORTED;
        bool expected = loop->freeing && promise->value.result == -ECANCELED;
        /* A message that is an error goes back to its channel, for another to hear. */
        if (!(promise->flags & PROMISE_HANDLED) && !expected && !value_is_lent(&promise->value))
            report(loop, promise);
        rota__promise_release(loop, promise);
    }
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

int rota_unhandled_culprit(rota_culprit *culprit)
{
    const struct unhandled *latest = rota__unhandled();
    if (latest->error && culprit) {
        char detail[128];
        snprintf(detail, sizeof detail, "failed (%s)", rota_strerror(latest->error));
        rota__culprit_fill(culprit, latest->function ? "async function" : "promise",
                           latest->function, detail);
    }
    return latest->error;
}
