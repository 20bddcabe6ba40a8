#include "core/drain.h"

#include "core/callback.h"

static COLD int enqueue_slowly(rota_loop *loop, struct queue *queue, rota_fn *fn, void *arg)
{
    if (!fn)
        return -EINVAL;
    if (!rota__queue_grow(queue, &loop->memory))
        return -ENOMEM;
    queue_push(queue, fn, arg);
    return 0;
}

static inline int enqueue(rota_loop *loop, struct queue *queue, rota_fn *fn, void *arg)
{
    if (UNLIKELY(!fn || !queue_has_room(queue)))
        return enqueue_slowly(loop, queue, fn, arg);
    queue_push(queue, fn, arg);
    return 0;
}

int rota_next_tick(rota_loop *loop, rota_fn *fn, void *arg)
{
    return loop_is_usable(loop) ? enqueue(loop, &loop->ticks, fn, arg) : rota__loop_refusal(loop);
}

int rota_microtask(rota_loop *loop, rota_fn *fn, void *arg)
{
    return loop_is_usable(loop) ? enqueue(loop, &loop->microtasks, fn, arg)
                                : rota__loop_refusal(loop);
}

static inline void run_all(rota_loop *loop, struct queue *queue, const char *kind)
{
    while (!queue_is_empty(queue)) {
        struct call call = queue_pop(queue);
        if (LIKELY(!loop->monitored)) {
            call.fn(loop, call.arg);
            continue;
        }
        callback_begin(loop, kind, (any_fn *)call.fn);
        call.fn(loop, call.arg);
        callback_end(loop);
    }
}

void rota__drain(rota_loop *loop)
{
    ASSERT(loop->running || loop->freeing);
    ASSERT(!loop->draining);
    if (ASSERTIONS_ARE_ON)
        loop->draining = true;
    loop->called_back = true;
    if (UNLIKELY(loop->monitored))
        rota__monitor_drain(loop, true);
    do {
        run_all(loop, &loop->ticks, "tick");
        run_all(loop, &loop->microtasks, "microtask");
        if (loop->after_drain && queue_is_empty(&loop->ticks)) {
            loop_hook *hook = loop->after_drain;
            loop->after_drain = NULL;
            hook(loop);
        }
    } while (drain_is_due(loop));
    if (UNLIKELY(loop->monitored))
        rota__monitor_drain(loop, false);
    if (ASSERTIONS_ARE_ON)
        loop->draining = false;
}

void rota__drain_drop(rota_loop *loop)
{
    ASSERT(loop->freeing);
    loop->ticks.head = loop->ticks.tail;
    loop->microtasks.head = loop->microtasks.tail;
}
