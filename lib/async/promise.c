/* The life of a promise: allocating it, settling it, reporting a rejection that nobody handles, and
 * cancelling what is still pending when the loop is freed. */
#include "async/promise.h"

#include "core/callback.h"

static int open_promises(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    rota__slab_init(&promises->slab, &loop->memory, sizeof(struct promise));
    return 0;
}

/* Freeing the loop drops the program's microtasks. A queued step must still run, because it owns a
 * value and an arg. */
static void requeue_steps(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    struct promise *promise;
    rota__drain_drop(loop); /* a job that has just ended may have queued its step */
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        if (promise->flags & PROMISE_QUEUED)
            queue_push(&loop->microtasks, promise->step, promise);
    }
}

static bool is_pending(const struct promise *promise)
{
    return !(promise->flags & (PROMISE_SETTLED | PROMISE_ALIAS | PROMISE_SPARE));
}

/* Runs after every close callback, and cancels whatever those did not settle. */
static void close_promises(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    struct promise *promise;
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        if (is_pending(promise) && promise->flags & (PROMISE_RESOLVER | PROMISE_OPERATION))
            rota__promise_abort(loop, promise);
    }
    drain(loop);
    /* What still waits is waiting for itself, or for a race of no promises. */
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        if (is_pending(promise) && promise->source) {
            promise_unsubscribe(promise);
            promise_deliver_error(loop, promise, -ECANCELED);
            drain(loop);
        }
    }
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        if (promise->flags & PROMISE_SETTLED)
            value_destroy(&promise->value);
    }
    rota__slab_destroy(&promises->slab);
}

/* After a burst, a few spares could keep many of the slab's chunks from being given back. */
static void drop_spares(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    while (promises->spares.first)
        rota__promise_deallocate(loop, spare_take(promises, 0));
    ASSERT(promises->spare_count == 0);
}

static void tally_promises(rota_loop *loop, void *state, rota_stats *stats)
{
    (void)loop;
    const struct promises *promises = state;
    rota__stats_count(stats, "promise", promises->slab.live - promises->spare_count);
}

struct kind rota__promise_kind = {
    .tally = tally_promises,
    .state_size = sizeof(struct promises),
    .open = open_promises,
    .cancel = requeue_steps,
    .close = close_promises,
    .trim = drop_spares,
};

static int open_part(rota_loop *loop)
{
    int error = loop_check(loop);
    return error ? error : rota__part_open(loop, &rota__promise_kind, NULL);
}

struct promise *rota__promise_allocate(rota_loop *loop, uint32_t flags)
{
    if (!usable_promises(loop) && open_part(loop) != 0)
        return NULL;
    if (!queue_make_room(&loop->microtasks, &loop->memory))
        return NULL;
    struct promises *promises = promises_of(loop);
    uint32_t index;
    struct promise *promise = slab_alloc(&promises->slab, &index);
    if (!promise)
        return NULL;
    loop->microtasks.reserved++;
    ASSERT(loop->microtasks.reserved == promises->slab.live);
    promise->index = index;
    return promise_reset(promises, promise, flags);
}

void rota__promise_deallocate(rota_loop *loop, const struct promise *promise)
{
    ASSERT(loop->microtasks.reserved == promises_of(loop)->slab.live);
    loop->microtasks.reserved--;
    promises_of(loop)->newest = NULL;
    slab_free(&promises_of(loop)->slab, promise->index);
}

/* The destructor runs last, since it may call anything. */
static void free_with_value(rota_loop *loop, struct promise *promise)
{
    if (LIKELY(!promise->value.destroy)) {
        promise_free(loop, promise);
        return;
    }
    rota_value value = promise->value;
    promise_free(loop, promise);
    value.destroy(&value);
}

void rota__promise_release(rota_loop *loop, struct promise *promise)
{
    ASSERT(promise->holds > 0 && !(promise->flags & PROMISE_SPARE));
    if (--promise->holds == 0 && promise->flags & PROMISE_SETTLED)
        free_with_value(loop, promise);
}

static void report_rejection(rota_loop *loop, const rota_value *reason)
{
    const struct promises *promises = promises_of(loop);
    if (!promises->on_unhandled) {
        loop->failure = -ROTA_EUNHANDLED;
        return;
    }
    callback_begin(loop, "unhandled rejection", (any_fn *)promises->on_unhandled);
    promises->on_unhandled(loop, reason, promises->unhandled_arg);
    callback_end(loop);
}

static void report_unhandled_rejections(rota_loop *loop)
{
    struct fifo rejections = fifo_take_all(&promises_of(loop)->rejections);
    while (rejections.first) {
        struct promise *promise =
            CONTAINER_OF(fifo_take_first(&rejections), struct promise, rejection_node);
        ASSERT(promise->flags & PROMISE_SETTLED && promise->value.result < 0);
        bool expected = loop->freeing && promise->value.result == -ECANCELED;
        if (!(promise->flags & PROMISE_HANDLED) && !expected)
            report_rejection(loop, &promise->value);
        rota__promise_release(loop, promise);
    }
}

int rota_on_unhandled_rejection(rota_loop *loop, rota_unhandled_fn *fn, void *arg)
{
    int error = open_part(loop);
    if (error)
        return error;
    promises_of(loop)->on_unhandled = fn;
    promises_of(loop)->unhandled_arg = arg;
    return 0;
}

static NEVER_INLINE void settle_without_reactions(rota_loop *loop, struct promise *promise)
{
    if (UNLIKELY(promise->value.result < 0) && !(promise->flags & PROMISE_HANDLED)) {
        promise->holds++;
        fifo_append(&promises_of(loop)->rejections, &promise->rejection_node);
        loop->after_drain = report_unhandled_rejections;
    } else if (!promise->holds) {
        free_with_value(loop, promise);
    }
}

static NEVER_INLINE void deliver_to_reactions(rota_loop *loop, struct promise *promise)
{
    for (bool more = true; more;) {
        struct promise *reaction = promise_first_reaction(promise);
        promise_remove_reaction(promise, reaction);
        more = promise->reactions.first != NULL;
        promise_deliver(loop, promise, reaction, !more && !promise->holds);
    }
}

void rota__promise_settle(rota_loop *loop, struct promise *promise)
{
    ASSERT(is_pending(promise) && !promise->source);
    ASSERT(!(promise->flags &
             (PROMISE_QUEUED | PROMISE_RESOLVER | PROMISE_OPERATION | PROMISE_COMBINED)));
    promise->flags |= PROMISE_SETTLED;
    if (promise->reactions.first)
        deliver_to_reactions(loop, promise);
    else
        settle_without_reactions(loop, promise);
}

void rota__promise_abort(rota_loop *loop, struct promise *promise)
{
    ASSERT(promise->flags & (PROMISE_RESOLVER | PROMISE_OPERATION));
    struct call hook = {0};
    if (promise->flags & PROMISE_RESOLVER)
        hook = promise->on_cancel;
    else
        promise->holds++; /* for the operation, which has yet to finish */
    promise->flags &= ~(uint32_t)(PROMISE_RESOLVER | PROMISE_OPERATION);
    promise_reject(loop, promise, -ECANCELED);
    if (hook.fn)
        hook.fn(loop, hook.arg);
}
