/* Settling a promise, and freeing one that has settled. */
#include "async/promise.h"

/* The destructor runs last, since it may call anything. */
static void free_with_value(rota_loop *loop, struct promise *promise)
{
    if (UNLIKELY(promise->flags & PROMISE_LENT)) {
        rota__loan_return(loop, promise);
    } else if (LIKELY(!promise->value.destroy)) {
        promise_free(loop, promise);
    } else {
        rota_value value = promise->value;
        promise_free(loop, promise);
        value.destroy(&value);
    }
}

void rota__promise_release(rota_loop *loop, struct promise *promise)
{
    ASSERT(promise->holds > 0 && !(promise->flags & PROMISE_SPARE));
    if (--promise->holds == 0 && promise->flags & PROMISE_SETTLED)
        free_with_value(loop, promise);
}

void rota__promise_share(rota_loop *loop, struct promise *source, struct promise *reaction)
{
    /* The list of rejections is no owner: it has nothing to report of one that has a reaction. */
    if (source->flags & PROMISE_UNREPORTED && source->holds == 1) {
        reaction->value = source->value;
        source->value = plain_value(source->value.result);
        return;
    }
    /* A value that has several owners cannot go back, so it counts as heard. */
    source->flags &= ~(uint32_t)PROMISE_LENT;
    if (value_is_lent(&source->value))
        rota__value_hear(loop, &source->value);
    rota__value_share(loop, &source->value, &reaction->value);
}

static NEVER_INLINE void settle_without_reactions(rota_loop *loop, struct promise *promise)
{
    if (UNLIKELY(promise->value.result < 0) && !(promise->flags & PROMISE_HANDLED)) {
        promise->holds++;
        promise->flags |= PROMISE_UNREPORTED;
        fifo_append(&promises_of(loop)->rejections, &promise->rejection_node);
        want_end_of_drain(loop);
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
    ASSERT(promise_is_pending(promise) && !promise->source);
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
