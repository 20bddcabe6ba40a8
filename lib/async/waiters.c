#include "async/waiters.h"

#include "async/operation_promise.h"

rota_promise rota__waiters_join(rota_loop *loop, struct waiters *queue,
                                const struct promised_calls *calls, uint64_t id)
{
    struct promise *promise = operation_promise_new(loop, calls);
    if (!promise)
        return failed_promise(loop, promise_refusal(loop));
    promise->operation.id = id;
    line_join(&queue->line, promise);
    return promise_handle(loop, promise);
}

void rota__waiters_cancel(rota_loop *loop, struct promise *promise, uint64_t id)
{
    (void)id;
    line_leave(promise);
    rota__promised_status(loop, -ECANCELED, promise);
}

struct promise *rota__waiters_take_first(struct waiters *queue)
{
    ASSERT(anyone_waits(queue));
    return line_take_first(&queue->line);
}

void rota__waiters_move_all(struct waiters *from, struct waiters *to)
{
    while (anyone_waits(from))
        line_join(&to->line, line_take_first(&from->line));
}

void rota__waiters_finish_all(rota_loop *loop, struct waiters *queue, int status)
{
    while (anyone_waits(queue))
        rota__promised_status(loop, status, line_take_first(&queue->line));
}
