/* Async functions. While one awaits, its own promise is the reaction that will resume it. */
#include "async/fibre.h"
#include "async/function.h"
#include "async/streak.h"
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

/* Ends the scopes that the function has left open. The last of them queues its step. */
static COLD void leave_scopes(rota_loop *loop, struct promise *promise)
{
    promise->flags |= FUNCTION_LEAVING;
    rota__function_cancel_scopes(loop, promise, NULL);
}

static ALWAYS_INLINE void finish(rota_loop *loop, struct promise *promise)
{
    struct fibre *fibre = promise->function.fibre;
    fibre->promise = NULL;
    fibre->returned = false;
    rota__fibre_give_back(fibre);
    promise->flags &= ~(uint32_t)(PROMISE_FUNCTION | FUNCTION_UNTOLD);
    promise->flags |= FUNCTION_RETURNED;
    promise_resolve(loop, promise);
}

static void finish_after_scopes(rota_loop *loop, void *arg)
{
    finish(loop, promise_begin_step(arg));
}

/* Runs the function until it awaits or returns. */
static ALWAYS_INLINE void proceed(rota_loop *loop, struct promise *promise, bool in_drain)
{
    struct promises *promises = promises_of(loop);
    struct fibre *outer = promises->running;
    struct fibre *fibre = promise->function.fibre;
    ASSERT(fibre->promise == promise && !fibre->returned && fibre != outer);
    promises->running = fibre;
    fibre->in_drain = in_drain;
    callback_begin(loop, "async function", promise->function.name);
    context_enter(&fibre->context);
    callback_end(loop);
    fibre = promises->running; /* suspend() may have passed control to another fibre */
    promises->running = outer;
    if (LIKELY(!fibre->returned))
        return;
    promise = fibre->promise;
    if (LIKELY(!promise->function.scopes.first)) {
        finish(loop, promise);
    } else {
        /* Nothing runs on its stack meanwhile, so what the children borrowed is as it was. */
        promise->step = finish_after_scopes;
        leave_scopes(loop, promise);
    }
}

static void resume(rota_loop *loop, void *arg)
{
    proceed(loop, promise_begin_step(arg), true);
}

static ALWAYS_INLINE int make_function(rota_loop *loop, rota_async_fn *fn, void *arg,
                                       uint32_t flags, struct promise **result)
{
    if (!fn)
        return -EINVAL;
    struct promise *promise = promise_new(loop, flags | PROMISE_FUNCTION);
    if (!promise)
        return promise_refusal(loop);
    struct fibre *fibre;
    int error = rota__fibre_take(loop, run_functions, &fibre);
    if (error) {
        promise_free(loop, promise);
        return error;
    }
    promise->step = resume;
    promise->function.fibre = fibre;
    promise->function.name = (any_fn *)fn;
    promise->function.scopes = (struct ring){0};
    fibre->promise = promise;
    fibre->fn = fn;
    fibre->arg = arg;
    *result = promise;
    return 0;
}

/* Like a callback, the function can neither run the loop nor free it from under itself. Returns
 * false if it has asked for that, and the loop is now gone. */
static bool begin(rota_loop *loop, struct promise *promise)
{
    bool was_running = loop->running;
    loop->running = true;
    proceed(loop, promise, false);
    loop->running = was_running;
    if (LIKELY(!loop->free_requested) || was_running)
        return true;
    rota_loop_free(loop);
    return false;
}

rota_promise rota_async(rota_loop *loop, rota_async_fn *fn, void *arg)
{
    struct promise *promise = NULL;
    int error = make_function(loop, fn, arg, PROMISE_OWNED, &promise);
    if (error)
        return rota__rejected(loop, error);
    rota_promise handle = promise_handle(loop, promise);
    return begin(loop, promise) ? handle : failed_promise(NULL, -ECANCELED);
}

int rota__function_start(rota_loop *loop, rota_async_fn *fn, void *arg, any_fn *name, bool quietly)
{
    struct promise *promise = NULL;
    int error = make_function(loop, fn, arg, quietly ? PROMISE_HANDLED : 0, &promise);
    if (error)
        return error;
    promise->function.name = name;
    begin(loop, promise);
    return 0;
}

int rota_async_start(rota_loop *loop, rota_async_fn *fn, void *arg)
{
    return rota__function_start(loop, fn, arg, (any_fn *)fn, false);
}

int rota__function_start_child(rota_loop *loop, rota_async_fn *fn, void *arg,
                               struct promise *reaction)
{
    struct promise *promise = NULL;
    int error = make_function(loop, fn, arg, 0, &promise);
    if (error) {
        promise_deliver_error(loop, reaction, error);
        return error;
    }
    promise->holds++;
    promise_add_reaction(promise, reaction, true);
    begin(loop, promise);
    return 0;
}

void rota__function_outlast(rota_promise handle)
{
    rota_loop *loop = handle.loop;
    struct fibre *fibre =
        loop && part_find(loop, &rota__promise_kind) ? promises_of(loop)->running : NULL;
    struct promise *work = fibre ? rota__promise_take_unfinished(loop, handle) : NULL;
    if (!work)
        return;
    promise_add_reaction(work, fibre->promise, !work->reactions.first);
    context_leave(&fibre->context, false);
    value_destroy(&fibre->promise->value);
}

static COLD int64_t refuse(rota_promise handle, rota_value *value)
{
    rota__function_outlast(handle);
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
    struct fibre *next = promise_begin_step(queue_pop(queue).arg)->function.fibre;
    ASSERT(next->loop == loop && !next->returned);
    if (next == fibre)
        return;
    promises_of(loop)->running = next;
    next->in_drain = true;
    context_pass(&fibre->context, &next->context);
}

static void keep_waiting(rota_loop *loop, struct promise *promise, uint64_t id)
{
    (void)loop, (void)promise, (void)id;
}

/* A cancellation that comes meanwhile is left for the function's next operation. */
static rota_promise next_turn(rota_loop *loop)
{
    static const struct promised_calls calls = {"its turn", keep_waiting};
    struct promise *promise;
    int error = rota__promised_new(loop, &calls, &promise);
    if (!error)
        error = rota_immediate_start(loop, rota__promised_done, promise, NULL);
    return rota__promised_start(loop, promise, error, 0);
}

/* A function that has kept the loop for a slice lets it take a turn; see streak.h. While the loop
 * is being freed no await can wait, so a function must not go on until its children have ended. */
static void hold_back(rota_loop *loop, struct fibre *fibre)
{
    struct promise *promise = fibre->promise;
    rota_value outcome = promise->value;
    uint32_t cancelling = promise->flags & PROMISE_CANCELLING;
    promise->flags &= ~(uint32_t)(FUNCTION_HELD_BACK | PROMISE_CANCELLING);
    if (!loop->freeing) {
        promise_wait_for(loop, promise, next_turn(loop));
        context_leave(&fibre->context, false);
    }
    if (loop->freeing && promise->function.scopes.first) {
        leave_scopes(loop, promise);
        context_leave(&fibre->context, false);
    }
    if (cancelling || promise->flags & (PROMISE_INTERRUPTED | PROMISE_CANCELLING)) {
        promise->flags |= PROMISE_CANCELLING;
        promises_of(loop)->operations_must_wait = true;
        want_end_of_drain(loop);
    }
    promise->flags &= ~(uint32_t)(PROMISE_INTERRUPTED | PROMISE_STOPPED | FUNCTION_LEAVING);
    promise->value = outcome;
}

/* An await that was cancelled says so, whatever its handlers and callees have made of that. Only
 * work that could not be stopped gives its own outcome, and then the next operation is cancelled.
 */
static void tell_of_cancellation(struct promise *promise)
{
    rota_value outcome = promise->value;
    bool was_stopped = promise->flags & PROMISE_INTERRUPTED && !cancelling_was_too_late(promise);
    bool can_undo = outcome.destroy == rota__value_return_loan;
    promise->flags &= ~(uint32_t)PROMISE_INTERRUPTED;
    if (!was_stopped && !can_undo && outcome.result != -ECANCELED)
        return;
    promise->flags &= ~(uint32_t)(PROMISE_CANCELLING | PROMISE_STOPPED | FUNCTION_UNTOLD);
    if (outcome.result != -ECANCELED || can_undo) {
        value_destroy(&outcome);
        promise->value = plain_value(-ECANCELED);
    }
}

enum { NEEDS_PREPARING = FUNCTION_HELD_BACK | PROMISE_INTERRUPTED | PROMISE_CANCELLING };

static NEVER_INLINE void prepare_outcome(rota_loop *loop, struct fibre *fibre)
{
    struct promise *promise = fibre->promise;
    if (promise->flags & (PROMISE_INTERRUPTED | PROMISE_CANCELLING))
        tell_of_cancellation(promise);
    if (promise->flags & FUNCTION_HELD_BACK)
        hold_back(loop, fibre);
    if (value_is_lent(&promise->value))
        rota__value_hear(loop, &promise->value);
}

static NEVER_INLINE int64_t await_by_step(rota_promise handle, rota_value *value,
                                          struct fibre *fibre)
{
    rota_loop *loop = handle.loop;
    struct promise *promise = fibre->promise;
    promise_wait_for(loop, promise, handle);
    suspend(loop, fibre);
    ASSERT(promises_of(loop)->running == fibre && fibre->promise == promise);
    ASSERT(!promise->source && !(promise->flags & (PROMISE_QUEUED | PROMISE_SETTLED)));
    if (streak_is_over(promises_of(loop)))
        promise->flags |= FUNCTION_HELD_BACK;
    if (UNLIKELY(promise->flags & NEEDS_PREPARING) || value_is_lent(&promise->value))
        prepare_outcome(loop, fibre);

    int64_t result = promise->value.result;
    if (value)
        *value = promise->value;
    else
        value_destroy(&promise->value);
    return result;
}

/* Whether the step that awaiting `source` would take can be left out: because it takes none, or
 * because it would be the very next microtask. */
static ALWAYS_INLINE bool needs_no_step(const rota_loop *loop, const struct fibre *fibre,
                                        const struct promise *source)
{
    const uint32_t ready = PROMISE_OWNED | PROMISE_SETTLED;
    bool is_next = queue_is_empty(&loop->microtasks) && fibre->in_drain && LIKELY(!loop->monitored);
    return (source->flags & PROMISE_AT_ONCE || is_next) &&
           (source->flags & (ready | PROMISE_CANCELLING)) == ready && source->holds == 1 &&
           LIKELY(!(fibre->promise->flags & NEEDS_PREPARING));
}

/* An outcome that is there already is taken without a call, and so without saving registers. */
int64_t rota_await(rota_promise handle, rota_value *value)
{
    struct promises *promises = usable_promises(handle.loop);
    struct fibre *fibre = promises ? promises->running : NULL;
    if (UNLIKELY(!fibre))
        return refuse(handle, value);
    struct promise *source = promises->newest;
    if (!source || !needs_no_step(handle.loop, fibre, source) ||
        !promise_newest(promises, handle.id) || UNLIKELY(promises->spare_count == MOST_SPARES) ||
        (source->value.destroy && (!value || value_is_lent(&source->value))))
        return await_by_step(handle, value, fibre);
    int64_t result = source->value.result;
    if (value)
        *value = source->value;
    spare_add(handle.loop, promises, source);
    return result;
}

bool rota_async_is_cancelled(const rota_loop *loop)
{
    const struct promises *promises = usable_promises(loop);
    if (!promises)
        return loop && loop->freeing;
    return promises->running && promises->running->promise->flags & FUNCTION_WAS_CANCELLED;
}
