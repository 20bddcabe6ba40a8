/* Async functions. While one awaits, its own promise is the reaction that will resume it. */
#include "async/fibre.h"
#include "async/promise.h"
#include "core/callback.h"

/* The body of every fibre. It runs one function each time that the fibre is taken. */
static void run_functions(struct context *context)
{
    struct fibre *fibre = CONTAINER_OF(context, struct fibre, context);
    while (fibre->promise) {
        rota_value value = fibre->fn(fibre->loop, fibre->arg);
        value_move(&fibre->promise->value, &value);
        fibre->returned = true;
        context_leave(context, false);
    }
    context_leave(context, true);
}

/* Runs the function until it awaits or returns. */
static ALWAYS_INLINE void proceed(rota_loop *loop, struct promise *promise, bool in_drain)
{
    struct promises *promises = promises_of(loop);
    struct fibre *outer = promises->running;
    struct fibre *fibre = promise->fibre;
    ASSERT(fibre->promise == promise && !fibre->returned && fibre != outer);
    promises->running = fibre;
    fibre->in_drain = in_drain;
    callback_begin(loop, "async function", (any_fn *)fibre->fn);
    context_enter(&fibre->context);
    callback_end(loop);
    fibre = promises->running; /* suspend() may have passed control to another fibre */
    promises->running = outer;
    if (UNLIKELY(fibre->returned)) {
        promise = fibre->promise;
        fibre->promise = NULL;
        fibre->returned = false;
        rota__fibre_give_back(fibre);
        promise_resolve(loop, promise);
    }
}

static void resume(rota_loop *loop, void *arg)
{
    proceed(loop, promise_begin_step(arg), true);
}

/* `handle` is NULL if nobody wants the promise. */
static int start(rota_loop *loop, rota_async_fn *fn, void *arg, rota_promise *handle)
{
    if (!fn)
        return -EINVAL;
    struct promise *promise = promise_new(loop, handle ? PROMISE_OWNED : 0);
    if (!promise)
        return promise_refusal(loop);
    int error = rota__fibre_take(loop, run_functions, &promise->fibre);
    if (error) {
        promise_free(loop, promise);
        return error;
    }
    promise->step = resume;
    promise->fibre->promise = promise;
    promise->fibre->fn = fn;
    promise->fibre->arg = arg;
    if (handle)
        *handle = promise_handle(loop, promise);

    /* Like a callback, the function can neither run the loop nor free it from under itself. */
    bool was_running = loop->running;
    loop->running = true;
    proceed(loop, promise, false);
    loop->running = was_running;
    if (UNLIKELY(loop->free_requested) && !was_running) {
        rota_loop_free(loop);
        if (handle)
            *handle = failed_promise(NULL, -ECANCELED);
    }
    return 0;
}

rota_promise rota_async(rota_loop *loop, rota_async_fn *fn, void *arg)
{
    rota_promise handle = {0};
    int error = start(loop, fn, arg, &handle);
    return error ? rota__rejected(loop, error) : handle;
}

int rota_async_start(rota_loop *loop, rota_async_fn *fn, void *arg)
{
    return start(loop, fn, arg, NULL);
}

static COLD int64_t refuse(rota_promise handle, rota_value *value)
{
    int error = loop_is_usable(handle.loop) ? -EPERM : rota__promise_error(handle.loop, handle);
    if (value)
        *value = plain_value(error);
    return error;
}

/* Returns when the function is resumed. If the next microtask would resume an async function, this
 * one included, control goes straight to it. Through the drain, an await of await/functions/2 in
 * rota-micro takes 29 ns instead of 11. */
static ALWAYS_INLINE void suspend(rota_loop *loop, struct fibre *fibre)
{
    struct queue *queue = &loop->microtasks;
    if (!fibre->in_drain || queue_is_empty(queue) || queue_at(queue, queue->head)->fn != resume ||
        UNLIKELY(loop->monitored) || !context_can_pass(&fibre->context)) {
        context_leave(&fibre->context, false);
        return;
    }
    struct fibre *next = promise_begin_step(queue_pop(queue).arg)->fibre;
    ASSERT(next->loop == loop && !next->returned);
    if (next == fibre)
        return;
    promises_of(loop)->running = next;
    next->in_drain = true;
    context_pass(&fibre->context, &next->context);
}

int64_t rota_await(rota_promise handle, rota_value *value)
{
    rota_loop *loop = handle.loop;
    const struct promises *promises = usable_promises(loop);
    struct fibre *fibre = promises ? promises->running : NULL;
    if (UNLIKELY(!fibre))
        return refuse(handle, value);

    struct promise *promise = fibre->promise;
    promise_wait_for(loop, promise, handle);
    suspend(loop, fibre);
    ASSERT(promises->running == fibre && fibre->promise == promise);
    ASSERT(!promise->source && !(promise->flags & (PROMISE_QUEUED | PROMISE_SETTLED)));

    int64_t result = promise->value.result;
    if (value)
        *value = promise->value;
    else
        value_destroy(&promise->value);
    return result;
}
