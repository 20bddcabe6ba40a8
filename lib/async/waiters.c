#include "async/waiters.h"

static void finish(rota_loop *loop, struct waiter *waiter, rota_value value)
{
    struct promise *promise = waiter->promise;
    waiter->previous->next = waiter->next;
    waiter->next->previous = waiter->previous;
    loop_free(loop, waiter);
    rota__promised_finish(loop, promise, value);
}

static void leave_line(rota_loop *loop, struct promise *promise, uint64_t waiter)
{
    (void)promise;
    finish(loop, (struct waiter *)(uintptr_t)waiter, rota_result(-ECANCELED));
}

rota_promise rota__waiters_join(rota_loop *loop, struct waiter *line)
{
    struct promise *promise;
    int error = rota__promised_new(loop, &promise);
    struct waiter *waiter = error ? NULL : loop_alloc(loop, sizeof *waiter);
    if (waiter) {
        *waiter = (struct waiter){line, line->previous, promise};
        waiter->previous->next = waiter;
        line->previous = waiter;
    } else if (!error) {
        error = -ENOMEM;
    }
    return rota__promised_start(loop, promise, error, leave_line, (uintptr_t)waiter);
}

void rota__waiters_finish_first(rota_loop *loop, struct waiter *line, rota_value value)
{
    finish(loop, line->next, value);
}

void rota__waiters_finish_all(rota_loop *loop, struct waiter *line, int status)
{
    while (waiters_first(line))
        finish(loop, line->next, rota_result(status));
}
