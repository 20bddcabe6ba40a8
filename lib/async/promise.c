/* How outcomes travel from promise to promise, and what becomes of them when the loop is freed. */
#include "async/promise.h"

#include "core/drain.h"

static int open_promises(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    rota__slab_init(&promises->slab, &loop->memory, sizeof(struct promise));
    return 0;
}

/* The queue has been emptied, but a step owns a value and an arg, so it must still run. */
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

/* Comes after every close callback, and cancels whatever those did not settle. */
static void close_promises(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    struct promise *promise;
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        if (is_pending(promise) && promise->flags & (PROMISE_RESOLVER | PROMISE_OPERATION))
            rota__promise_abort(loop, promise);
    }
    drain(loop);
    /* What still waits is waiting for itself, or for a race with no runners. */
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        if (is_pending(promise) && promise->source) {
            rota__promise_unsubscribe(promise);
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

/* A few spares could pin many chunks of a burst that is over. */
static void drop_spares(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    for (struct promise *spare; (spare = promises->spares) != NULL; promises->spare_count--) {
        promises->spares = spare->next;
        rota__promise_deallocate(loop, spare);
    }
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

int rota__promises_open(rota_loop *loop)
{
    int error = loop_check(loop);
    return error ? error : rota__part_open(loop, &rota__promise_kind, NULL);
}

struct promise *rota__promise_allocate(rota_loop *loop, uint32_t flags)
{
    if (!usable_promises(loop) && rota__promises_open(loop) != 0)
        return NULL;
    if (!queue_has_room(&loop->microtasks) && !rota__queue_grow(&loop->microtasks, &loop->memory))
        return NULL;
    struct promises *promises = promises_of(loop);
    uint32_t index;
    struct promise *promise = slab_alloc(&promises->slab, &index);
    if (!promise)
        return NULL;
    loop->microtasks.reserved++;
    promise->index = index;
    return promise_reset(promises, promise, flags);
}

void rota__promise_deallocate(rota_loop *loop, const struct promise *promise)
{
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
    if (--promise->holds == 0 && promise->flags & PROMISE_SETTLED)
        free_with_value(loop, promise);
}

/* Queues `reaction` with the outcome. The last to want that takes it, and the source is freed. */
static inline void deliver(rota_loop *loop, struct promise *source, struct promise *reaction,
                           bool last)
{
    if (UNLIKELY(source->flags & PROMISE_CANCELLING) && last && source->value.result != -ECANCELED)
        reaction->flags |= PROMISE_CANCELLING;
    reaction->source = NULL;
    promise_queue(loop, reaction);
    if (LIKELY(last)) {
        reaction->value = source->value;
        promise_free(loop, source);
    } else {
        reaction->value = rota__value_share(loop, &source->value);
    }
}

static NEVER_INLINE void settle_unobserved(rota_loop *loop, struct promise *promise)
{
    if (promise->value.result < 0 && !(promise->flags & PROMISE_HANDLED))
        rota__promise_watch_rejection(loop, promise);
    else if (!promise->holds)
        free_with_value(loop, promise);
}

static NEVER_INLINE void deliver_to_all(rota_loop *loop, struct promise *promise)
{
    struct promise *reaction = promise->reactions;
    promise->reactions = NULL;
    reaction->previous->next = NULL;
    for (struct promise *next; reaction; reaction = next) {
        next = reaction->next;
        deliver(loop, promise, reaction, !next && !promise->holds);
    }
}

void rota__promise_settle(rota_loop *loop, struct promise *promise)
{
    struct promise *reaction = promise->reactions;
    promise->flags |= PROMISE_SETTLED;
    if (!reaction) {
        if (!promise->holds || promise->value.result < 0)
            settle_unobserved(loop, promise);
    } else if (LIKELY(reaction->next == reaction && !promise->holds)) {
        deliver(loop, promise, reaction, true);
    } else {
        deliver_to_all(loop, promise);
    }
}

void rota__promise_subscribe(rota_loop *loop, struct promise *promise, struct promise *source)
{
    source->holds--;
    source->flags |= PROMISE_HANDLED;
    if (source->flags & PROMISE_SETTLED) {
        deliver(loop, source, promise, !source->holds);
        return;
    }
    struct promise *oldest = source->reactions;
    promise->source = source;
    if (LIKELY(!oldest)) {
        source->reactions = promise->next = promise->previous = promise;
    } else {
        promise->next = oldest;
        promise->previous = oldest->previous;
        promise->previous->next = promise;
        oldest->previous = promise;
    }
    if (UNLIKELY(promise->flags & PROMISE_CANCELLING)) {
        promise->flags &= ~(uint32_t)PROMISE_CANCELLING;
        rota__promise_cancel(loop, promise);
    }
}

void rota__promise_unsubscribe(struct promise *promise)
{
    struct promise *source = promise->source;
    if (source->reactions == promise)
        source->reactions = promise->next == promise ? NULL : promise->next;
    promise->previous->next = promise->next;
    promise->next->previous = promise->previous;
    promise->source = NULL;
}

static void forward(rota_loop *loop, void *arg)
{
    rota__promise_settle(loop, promise_begin_step(arg));
}

static void subscribe_to_target(rota_loop *loop, void *arg)
{
    struct promise *promise = promise_begin_step(arg);
    promise->step = forward;
    rota__promise_subscribe(loop, promise, promise->target);
}

void rota__promise_adopt(rota_loop *loop, struct promise *promise, struct promise *target)
{
    if (target == promise) {
        promise->holds--;
        promise_reject(loop, promise, -EDEADLK);
        return;
    }
    promise->target = target;
    promise->step = subscribe_to_target;
    promise_queue(loop, promise);
}

void rota__promise_adopt_value(rota_loop *loop, struct promise *promise)
{
    rota_promise handle = {promise->value.handle.loop, promise->value.handle.id};
    struct promise *target = promise_take(loop, handle);
    if (target)
        rota__promise_adopt(loop, promise, target);
    else
        promise_reject(loop, promise, rota__promise_error(loop, handle));
}
