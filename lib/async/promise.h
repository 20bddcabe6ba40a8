/* How promises are made, linked and settled.
 *
 * One object is both a promise and the reaction that feeds it, so a link of a chain is a single
 * allocation. It waits in its source's ring of reactions. When the source settles, the outcome is
 * delivered to the reaction's `value` and its `step` is queued as a microtask. The step settles the
 * promise, or makes it wait for something else.
 *
 * Every promise has a slot reserved in the microtask queue, so settling cannot fail. A promise is
 * freed once it has settled and nothing holds it.
 *
 * Each file calls only those after it: adopt.c, outlast.c, reference.c, cancel.c, promise.c,
 * loan.c, spares.c, value.c.
 */
#ifndef ROTA_ASYNC_PROMISE_H
#define ROTA_ASYNC_PROMISE_H

#include "async/promise_state.h"

extern HIDDEN struct kind rota__promise_kind;

/* spares.c */

/* Checks the loop too. */
int rota__promises_open(rota_loop *loop);
/* The slow paths of promise_new() and promise_free(), for when there are no spares or too many. */
struct promise *rota__promise_allocate(rota_loop *loop, uint32_t flags);
void rota__promise_deallocate(rota_loop *loop, const struct promise *promise);
/* As rota__promise_allocate(), for a loop that has promises, even if it is being freed. */
struct promise *rota__promise_add_to_slab(rota_loop *loop, uint32_t flags);

/* loan.c */

/* The destructor of a value that stands for a lent promise, whose own value is the real one. */
HIDDEN void rota__value_return_loan(rota_value *value);
/* Ends the loans in a value, which is about to reach the program. */
void rota__value_hear(rota_loop *loop, rota_value *value);
/* Takes over a lent promise that nothing wants. */
void rota__loan_return(rota_loop *loop, struct promise *loan);

/* For a loop that is being freed: puts back every loan of these lenders, and leaves -ECANCELED. */
void rota__loans_recall(rota_loop *loop, const struct lender_calls *calls);

/* promise.c */

/* Gives a pending promise the outcome that is in its `value`. It may be freed. */
void rota__promise_settle(rota_loop *loop, struct promise *promise);
/* Rejects a promise that has a resolver or an operation, without waiting for either. */
void rota__promise_abort(rota_loop *loop, struct promise *promise);
/* Gives up one hold. */
void rota__promise_release(rota_loop *loop, struct promise *promise);
/* Stores the outcome of `source` for a `reaction` that is not the last to want it. */
void rota__promise_share(rota_loop *loop, struct promise *source, struct promise *reaction);

/* cancel.c */

void rota__promise_cancel(rota_loop *loop, struct promise *promise);
/* The same for a limit or a scope, which then waits. An async function that has been
 * cancelled already is left to clean up. Returns whether the caller must wait for the outcome. */
bool rota__promise_stop(rota_loop *loop, struct promise *promise);
/* Carries out the cancellation that PROMISE_CANCELLING has kept for its next wait. */
void rota__promise_cancel_next(rota_loop *loop, struct promise *promise);
/* Cancels what a function awaits, and leaves its scopes alone. */
void rota__function_interrupt(rota_loop *loop, struct promise *function);
/* Cancels the scopes that it opened after `outer`, or all if that is NULL. */
void rota__function_cancel_scopes(rota_loop *loop, struct promise *function,
                                  const struct promise *outer);
/* Withdraws the waits that only `promise`, which nothing wants, would have heard. */
void rota__promise_withdraw(rota_loop *loop, struct promise *promise, enum unheard how);

/* reference.c */

/* Consumes a duplicate handle, and returns the promise that it held. */
struct promise *rota__promise_take_alias(rota_loop *loop, struct promise *alias);
/* The error for a handle that names no promise of `loop`. */
int rota__promise_error(const rota_loop *loop, rota_promise handle);
/* Consumes a handle that was passed to a call that failed. Its rejection will not be reported. */
void rota__promise_abandon(rota_promise handle);
/* The destructor of a value made by rota_result_of(), which also identifies such a value. */
HIDDEN void rota__value_drop_promise(rota_value *value);

/* outlast.c. The first two give NULL unless the loop is being freed and has such a promise. */

/* As promise_take(), for a promise that is still pending. */
struct promise *rota__promise_take_unfinished(rota_loop *loop, rota_promise handle);
/* Consumes the handles of those that are pending. Returns, with one hold, a promise that is
 * rejected with -ECANCELED when they have all settled. */
struct promise *rota__promise_outlast(rota_loop *loop, const rota_promise *handles, size_t count);
/* What a call returns that was given these promises and has failed with `error`. */
rota_promise rota__refuse_promises(rota_loop *loop, const rota_promise *handles, size_t count,
                                   int error);

/* adopt.c */

/* Settles as `target` does, two steps later at the soonest. Takes over one hold on it. */
void rota__promise_adopt(rota_loop *loop, struct promise *promise, struct promise *target);
/* The same for the handle in its `value`. */
void rota__promise_adopt_value(rota_loop *loop, struct promise *promise);

/* NULL unless the loop, which may itself be NULL, is usable and has had a promise. */
static inline struct promises *usable_promises(const rota_loop *loop)
{
    struct part *part = loop_is_usable(loop) ? part_find(loop, &rota__promise_kind) : NULL;
    return LIKELY(part) ? (void *)part->state : NULL;
}

static inline struct promises *promises_of(const rota_loop *loop)
{
    return part_state(loop, &rota__promise_kind);
}

/* A rejection that needs no memory. No object has generation 0, so the id can be the error. */
static inline rota_promise failed_promise(rota_loop *loop, int error)
{
    return (rota_promise){loop, (uint32_t)-error};
}

static inline rota_promise promise_handle(rota_loop *loop, const struct promise *promise)
{
    return (rota_promise){loop, slab_id(promise->generation, promise->index)};
}

static ALWAYS_INLINE struct promise *promise_reset(struct promises *promises,
                                                   struct promise *promise, uint32_t flags)
{
    promise->flags = flags;
    promise->holds = flags & PROMISE_OWNED;
    promise->reactions = (struct ring){0};
    promise->source = NULL;
    return promises->newest = promise;
}

/* Makes a used object a pending promise that no earlier handle names. Its `value` is untouched. */
static ALWAYS_INLINE struct promise *promise_renew(struct promises *promises,
                                                   struct promise *promise, uint32_t flags)
{
    promise->generation = slab_next_generation(&promises->slab);
    return promise_reset(promises, promise, flags);
}

/* There must be a spare. */
static ALWAYS_INLINE struct promise *spare_take(struct promises *promises, uint32_t flags)
{
    ASSERT(promises->spares.first && promises->spare_count > 0);
    struct promise *promise = CONTAINER_OF(lifo_pop(&promises->spares), struct promise, spare_node);
    ASSERT(promise->flags == PROMISE_SPARE);
    UNPOISON(promise, sizeof *promise);
    promises->spare_count--;
    return promise_renew(promises, promise, flags);
}

/* As promise_new(), for a caller that has the result of usable_promises(). */
static ALWAYS_INLINE struct promise *promise_new_in(rota_loop *loop, struct promises *promises,
                                                    uint32_t flags)
{
    return LIKELY(promises && promises->spares.first) ? spare_take(promises, flags)
                                                      : rota__promise_allocate(loop, flags);
}

/* A pending promise, held by its handle if `flags` has PROMISE_OWNED. NULL on failure, which
 * promise_refusal() then names. */
static ALWAYS_INLINE struct promise *promise_new(rota_loop *loop, uint32_t flags)
{
    return promise_new_in(loop, usable_promises(loop), flags);
}

/* For a promise that has just been made, and so has no reactions. Its `value` is set, and is no
 * error unless `flags` has PROMISE_HANDLED. */
static ALWAYS_INLINE void promise_settle_at_once(struct promise *promise, uint32_t flags)
{
    promise->flags = PROMISE_OWNED | PROMISE_SETTLED | flags;
    promise->holds = 1; /* as it was; rota_await() loads the two as one, and would stall */
}

static inline int promise_refusal(const rota_loop *loop)
{
    int error = loop_check(loop);
    return error ? error : -ENOMEM;
}

static ALWAYS_INLINE void spare_add(rota_loop *loop, struct promises *promises,
                                    struct promise *promise)
{
    ASSERT(!(promise->flags & (PROMISE_SPARE | PROMISE_QUEUED | PROMISE_LISTED)));
    ASSERT(!promise->source && !promise->reactions.first);
    if (UNLIKELY(promises->spare_count == MOST_SPARES)) {
        rota__promise_deallocate(loop, promise);
        return;
    }
    promise->flags = PROMISE_SPARE;
    lifo_push(&promises->spares, &promise->spare_node);
    promises->spare_count++;
    POISON(&promise->step, sizeof *promise - offsetof(struct promise, step));
}

/* It is not queued, and nothing refers to it. */
static ALWAYS_INLINE void promise_free(rota_loop *loop, struct promise *promise)
{
    spare_add(loop, promises_of(loop), promise);
}

/* NULL unless the id names the newest promise, which may have been consumed or become a spare. Most
 * handles are used straight after they are made, and this saves the look-up in the slab, which
 * would add 7% to a step of promise/chain/1000. */
static ALWAYS_INLINE struct promise *promise_newest(const struct promises *promises, uint64_t id)
{
    struct promise *promise = promises->newest;
    return LIKELY(promise && promise->index == (uint32_t)id && promise->generation == id >> 32)
               ? promise
               : NULL;
}

/* NULL unless the id names a promise that has `flag`. */
static ALWAYS_INLINE struct promise *promise_find(const rota_loop *loop, uint64_t id, uint32_t flag)
{
    const struct promises *promises = usable_promises(loop);
    if (UNLIKELY(!promises))
        return NULL;
    struct promise *promise = promise_newest(promises, id);
    if (!promise)
        promise = slab_find(&promises->slab, id);
    return LIKELY(promise && promise->flags & flag) ? promise : NULL;
}

/* For the object that a handle names. Returns its promise, whose hold passes to the caller. */
static ALWAYS_INLINE struct promise *promise_consume(rota_loop *loop, struct promise *named)
{
    if (UNLIKELY(named->flags & PROMISE_ALIAS))
        return rota__promise_take_alias(loop, named);
    named->flags &= ~(uint32_t)PROMISE_OWNED;
    return named;
}

/* Consumes a handle. NULL if it names no promise of `loop`. */
static ALWAYS_INLINE struct promise *promise_take(rota_loop *loop, rota_promise handle)
{
    struct promise *named =
        LIKELY(handle.loop == loop) ? promise_find(loop, handle.id, PROMISE_OWNED) : NULL;
    return LIKELY(named) ? promise_consume(loop, named) : NULL;
}

static inline bool promise_is_pending(const struct promise *promise)
{
    return !(promise->flags & (PROMISE_SETTLED | PROMISE_ALIAS | PROMISE_SPARE));
}

/* For one that was interrupted and has its source's outcome: whether that is the real outcome of
 * work that the cancellation came too late to stop. */
static inline bool cancelling_was_too_late(const struct promise *promise)
{
    return (promise->flags & (PROMISE_CANCELLING | PROMISE_STOPPED)) == PROMISE_CANCELLING;
}

static inline bool promise_is_wanted(const struct promise *promise)
{
    return promise->reactions.first || promise->holds;
}

/* Whether the value is a loan, or a list that has some. */
static ALWAYS_INLINE bool value_is_lent(const rota_value *value)
{
    return UNLIKELY(value->destroy) &&
           UNLIKELY(value->destroy == rota__value_return_loan ||
                    (value->destroy == rota__value_destroy_array && array_of(value)->has_loans));
}

/* Replaces a value that is lent with -ECANCELED: first, since its destructor may call anything. */
static inline void value_return_loans(rota_value *value)
{
    if (!value_is_lent(value))
        return;
    rota_value lent = *value;
    *value = plain_value(-ECANCELED);
    value_destroy(&lent);
}

static inline void put_loans_back(rota_loop *loop, const struct promises *promises)
{
    if (UNLIKELY(promises->returned.first))
        rota__loans_put_back(loop);
}

static inline void want_end_of_drain(rota_loop *loop)
{
    loop->after_drain = promises_of(loop)->end_drain;
}

static inline void promise_queue(rota_loop *loop, struct promise *promise)
{
    ASSERT(!(promise->flags & (PROMISE_QUEUED | PROMISE_SETTLED | PROMISE_SPARE)));
    ASSERT(!promise->source);
    promise->flags |= PROMISE_QUEUED;
    queue_push(&loop->microtasks, promise->step, promise);
}

/* Every step begins with this. */
static inline struct promise *promise_begin_step(void *arg)
{
    struct promise *promise = arg;
    ASSERT(promise->flags & PROMISE_QUEUED && !(promise->flags & PROMISE_SETTLED));
    promise->flags &= ~(uint32_t)PROMISE_QUEUED;
    return promise;
}

/* Queues the step as if the source had been rejected. */
static inline void promise_deliver_error(rota_loop *loop, struct promise *promise, int error)
{
    value_set_plain(&promise->value, error);
    promise_queue(loop, promise);
}

/* Queues `reaction` with the outcome of `source`. If it is the `last` to want that, the outcome is
 * moved and the source is freed. */
static ALWAYS_INLINE void promise_deliver(rota_loop *loop, struct promise *source,
                                          struct promise *reaction, bool last)
{
    ASSERT(source->flags & PROMISE_SETTLED);
    ASSERT_IF(last, !source->reactions.first);
    if (LIKELY(last)) {
        if (UNLIKELY(source->flags & PROMISE_CANCELLING) && source->value.result != -ECANCELED &&
            reaction->flags & PROMISE_INTERRUPTED)
            reaction->flags |= source->flags & (PROMISE_CANCELLING | PROMISE_STOPPED);
        /* An async function hears whatever it awaits. */
        if (source->flags & PROMISE_LENT && UNLIKELY(!(reaction->flags & PROMISE_FUNCTION))) {
            reaction->value = (rota_value){source->value.result, .handle = {loop},
                                           .destroy = rota__value_return_loan, .owner = source};
            source->holds = 1;
        } else {
            reaction->value = source->value;
            promise_free(loop, source);
        }
    } else {
        rota__promise_share(loop, source, reaction);
    }
    promise_queue(loop, reaction);
}

/* Makes `promise` a reaction of a pending `source`, in exchange for one hold on that. `first`
 * says whether the source has no reactions yet. */
static ALWAYS_INLINE void promise_add_reaction(struct promise *source, struct promise *promise,
                                               bool first)
{
    ASSERT(!(source->flags & (PROMISE_SETTLED | PROMISE_ALIAS)) && source->holds > 0);
    ASSERT(!(promise->flags & (PROMISE_SETTLED | PROMISE_QUEUED)) && !promise->source);
    source->holds--;
    source->flags |= PROMISE_HANDLED;
    if (LIKELY(first))
        ring_start(&source->reactions, &promise->reaction_node);
    else
        ring_append(&source->reactions, &promise->reaction_node);
    promise->source = source;
}

/* Takes `promise` out of the reactions of `source`. */
static ALWAYS_INLINE void promise_remove_reaction(struct promise *source, struct promise *promise)
{
    ASSERT(promise->source == source);
    ring_remove(&source->reactions, &promise->reaction_node);
    promise->source = NULL;
}

static inline void promise_unsubscribe(struct promise *promise)
{
    promise_remove_reaction(promise->source, promise);
}

/* NULL if it has none. */
static inline struct promise *promise_first_reaction(const struct promise *promise)
{
    return LIST_OBJECT(promise->reactions.first, struct promise, reaction_node);
}

/* Makes `promise` wait for `source`, and gives up one hold on that. */
static ALWAYS_INLINE void promise_subscribe(rota_loop *loop, struct promise *promise,
                                            struct promise *source)
{
    ASSERT(source->holds > 0);
    if (source->flags & PROMISE_SETTLED) {
        bool last = source->holds == 1;
        if (UNLIKELY(!last)) {
            source->holds--;
            source->flags |= PROMISE_HANDLED;
        }
        promise_deliver(loop, source, promise, last);
        return;
    }
    promise_add_reaction(source, promise, !source->reactions.first);
    if (UNLIKELY(promise->flags & PROMISE_CANCELLING))
        rota__promise_cancel_next(loop, promise);
}

/* Consumes `handle` and waits for it. A bad handle counts as a rejection. */
static ALWAYS_INLINE void promise_wait_for(rota_loop *loop, struct promise *promise,
                                           rota_promise handle)
{
    struct promise *source = promise_take(loop, handle);
    if (LIKELY(source))
        promise_subscribe(loop, promise, source);
    else
        promise_deliver_error(loop, promise, rota__promise_error(loop, handle));
}

/* Settles with its `value`, or adopts the promise that is there. */
static inline void promise_resolve(rota_loop *loop, struct promise *promise)
{
    if (UNLIKELY(promise->value.destroy == rota__value_drop_promise))
        rota__promise_adopt_value(loop, promise);
    else
        rota__promise_settle(loop, promise);
}

/* Gives up one hold, and withdraws the waits behind it if nothing else wants it. */
static ALWAYS_INLINE void promise_let_go(rota_loop *loop, struct promise *promise, enum unheard how)
{
    bool may_wait = promise->flags & (PROMISE_OPERATION | PROMISE_COMBINED | PROMISE_RELAY);
    if (may_wait && promise_is_pending(promise) && promise->holds == 1 && !promise->reactions.first)
        rota__promise_withdraw(loop, promise, how);
    if (promise->flags & PROMISE_SETTLED)
        rota__promise_release(loop, promise);
    else
        promise->holds--;
}

/* Makes a pending promise wait no longer, and leaves the caller a hold on what it waited for. */
static inline struct promise *promise_take_source(struct promise *promise)
{
    struct promise *source = promise->source;
    promise_unsubscribe(promise);
    source->holds++;
    return source;
}

static inline void promise_reject(rota_loop *loop, struct promise *promise, int error)
{
    promise->value = plain_value(error);
    rota__promise_settle(loop, promise);
}

#endif
