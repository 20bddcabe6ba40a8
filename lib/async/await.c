/* Async functions. While one awaits, its own promise is the reaction that will resume it. */
#include "async/fibre.h"
#include "async/promise.h"

static void run_functions(struct context *context)
{
    struct fibre *fibre = CONTAINER_OF(context, struct fibre, context);
    while (fibre->promise) {
        rota_value value = fibre->fn(fibre->loop, fibre->arg);
        fibre->promise->value = value;
        fibre->promise = NULL;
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
    promises->running = fibre;
    fibre->in_drain = in_drain;
    context_enter(&fibre->context);
    promises->running = outer;
    if (UNLIKELY(!fibre->promise)) {
        rota__fibre_give_back(fibre);
        promise_resolve(loop, promise);
    }
}

static void resume(rota_loop *loop, void *arg)
{
    proceed(loop, promise_begin_step(loop, arg), true);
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
        promise_discard(loop, promise);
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

/* Whether the drain would do nothing but come straight back here. */
static inline bool is_next_step(const rota_loop *loop, const struct fibre *fibre)
{
    const struct queue *queue = &loop->microtasks;
    return fibre->promise->flags & PROMISE_QUEUED && queue->tail - queue->head == 1 &&
           fibre->in_drain && !loop->observer;
}

int64_t rota_await(rota_promise handle, rota_value *value)
{
    rota_loop *loop = handle.loop;
    struct fibre *fibre = has_promises(loop) ? promises_of(loop)->running : NULL;
    if (UNLIKELY(!fibre))
        return refuse(handle, value);

    struct promise *promise = fibre->promise;
    promise_wait_for(loop, promise, handle);
    if (is_next_step(loop, fibre))
        promise_begin_step(loop, queue_pop(&loop->microtasks).arg);
    else
        context_leave(&fibre->context, false);

    int64_t result = promise->value.result;
    if (value)
        *value = promise->value;
    else
        value_destroy(&promise->value);
    return result;
}
