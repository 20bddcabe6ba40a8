/* then, catch and finally. */
#include "async/promise.h"
#include "core/callback.h"

static inline void release_arg(rota_loop *loop, const struct promise *promise)
{
    if (UNLIKELY(promise->handler.release))
        promise->handler.release(loop, promise->handler.arg);
}

static rota_value pass_on(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop, (void)arg;
    return value;
}

static inline rota_then_fn *choose_handler(const struct promise *promise, int64_t result)
{
    rota_then_fn *fn = UNLIKELY(result < 0) ? promise->handler.on_error : promise->handler.on_value;
    return LIKELY(fn) ? fn : pass_on;
}

static void run_handler(rota_loop *loop, void *arg);

/* The next link of the chain, if its handler would be the very next microtask and nothing else
 * wants the outcome. NULL in a monitored loop, where the drain must time each handler. */
static inline struct promise *next_to_run(const rota_loop *loop, const struct promise *promise)
{
    struct promise *next = promise_first_reaction(promise);
    if (!next || !ring_node_is_alone(&next->reaction_node) || next->step != run_handler ||
        promise->holds)
        return NULL;
    bool clear = queue_is_empty(&loop->microtasks) && LIKELY(!loop->monitored);
    return clear && LIKELY(!(promise->flags & PROMISE_CANCELLING)) ? next : NULL;
}

/* A promise has to be adopted, and what no handler has seen may be a loan. */
static inline bool may_skip_queue(void (*destroy)(rota_value *value), rota_then_fn *came_from)
{
    return destroy != rota__value_drop_promise && came_from != pass_on;
}

/* Runs a handler, and then those of the following links for as long as next_to_run() allows, with
 * the outcome kept in registers. Through the queue, a step of promise/chain/1000 in rota-micro
 * takes 13 ns instead of 8. */
static void run_handler(rota_loop *loop, void *arg)
{
    struct promises *promises = promises_of(loop);
    struct promise *promise = promise_begin_step(arg);
    if (value_is_lent(&promise->value) && choose_handler(promise, promise->value.result) != pass_on)
        rota__value_hear(loop, &promise->value);
    rota_then_fn *fn = choose_handler(promise, promise->value.result);
    callback_begin(loop, "promise handler", (any_fn *)fn);
    loaded_value outcome = value_load(&promise->value);
    for (;;) {
        rota_value given;
        value_store(&given, outcome);
        rota_value value = fn(loop, given, promise->handler.arg);
        callback_end(loop);
        release_arg(loop, promise);
        struct promise *next = next_to_run(loop, promise);
        if (!next || (UNLIKELY(value.destroy) && !may_skip_queue(value.destroy, fn))) {
            if (promise_is_wanted(promise) || value.result < 0 || value.destroy) {
                value_move(&promise->value, &value);
                promise_resolve(loop, promise);
            } else {
                /* Settling would only free it. That would add 7% to promise/next in rota-micro. */
                spare_add(loop, promises, promise);
            }
            return;
        }
        promise_remove_reaction(promise, next);
        spare_add(loop, promises, promise);
        promise = next;
        fn = choose_handler(next, value.result);
        outcome = value_load(&value);
    }
}

static void restore_outcome(rota_loop *loop, void *arg)
{
    struct promise *promise = promise_begin_step(arg);
    promise->flags &= ~(uint32_t)PROMISE_RESTORING;
    if (promise->value.result < 0) {
        value_destroy(&promise->saved);
    } else {
        value_destroy(&promise->value);
        promise->value = promise->saved;
    }
    rota__promise_settle(loop, promise);
}

/* Takes the same steps as JavaScript: runs the body, chains a promise to the body's result that
 * restores the original outcome, and adopts that promise. */
static void run_finally(rota_loop *loop, void *arg)
{
    struct promise *promise = promise_begin_step(arg);
    callback_begin(loop, "promise handler", (any_fn *)promise->handler.on_either);
    rota_value result = promise->handler.on_either(loop, promise->handler.arg);
    callback_end(loop);
    release_arg(loop, promise);
    struct promise *restorer = result.result < 0 ? NULL : promise_new(loop, PROMISE_RESTORING);
    if (!restorer) {
        value_destroy(&promise->value);
        /* In a loop that is being freed, adopting the body's promise fails once that has settled.
         */
        if (result.result >= 0 && !(loop->freeing && result.destroy == rota__value_drop_promise)) {
            value_destroy(&result);
            result = plain_value(promise_refusal(loop));
        }
        promise->value = result;
        promise_resolve(loop, promise);
        return;
    }
    restorer->step = restore_outcome;
    restorer->saved = promise->value;
    restorer->holds++;
    if (result.destroy == rota__value_drop_promise) {
        promise_wait_for(loop, restorer, (rota_promise){result.handle.loop, result.handle.id});
    } else {
        restorer->value = result;
        promise_queue(loop, restorer);
    }
    rota__promise_adopt(loop, promise, restorer);
}

static COLD rota_promise fail_to_chain(rota_promise source, void *arg, rota_fn *release)
{
    rota_loop *loop = source.loop;
    int error = loop_is_usable(loop) ? -ENOMEM : rota__promise_error(loop, source);
    rota_promise refusal = rota__refuse_promises(loop, &source, 1, error);
    if (release)
        release(loop, arg);
    return refusal;
}

static ALWAYS_INLINE rota_promise add_link(rota_promise source, rota_fn *step,
                                           struct handler handler)
{
    bool relays = step == run_finally || !handler.on_value;
    struct promise *promise =
        promise_new(source.loop, PROMISE_OWNED | (relays ? PROMISE_RELAY | PROMISE_WATCHFUL : 0));
    if (UNLIKELY(!promise))
        return fail_to_chain(source, handler.arg, handler.release);
    promise->step = step;
    promise->handler = handler;
    promise_wait_for(source.loop, promise, source);
    return promise_handle(source.loop, promise);
}

static NEVER_INLINE rota_promise add_any_then(rota_promise source, rota_then_fn *on_value,
                                              rota_then_fn *on_error, void *arg, rota_fn *release)
{
    return add_link(source, run_handler, (struct handler){{on_value}, on_error, arg, release});
}

/* Whether `source` has settled, and only the handle that is being consumed wants its outcome. */
static inline bool is_reusable(const struct promise *source)
{
    uint32_t flags = source->flags & (PROMISE_SETTLED | PROMISE_CANCELLING | PROMISE_LENT);
    return flags == PROMISE_SETTLED && source->holds == 1;
}

/* The two usual cases are handled without a call, and so save no registers. A settled source is
 * reused as the link, since the outcome is in its `value` already. A pending source gets a spare as
 * its reaction. With add_link() alone, promise/chain/1000 in rota-micro takes 19% longer, and
 * promise/next 29%. */
rota_promise rota_then_catch(rota_promise handle, rota_then_fn *on_value, rota_then_fn *on_error,
                             void *arg, rota_fn *release)
{
    struct promises *promises = usable_promises(handle.loop);
    struct promise *source = LIKELY(promises) ? promise_newest(promises, handle.id) : NULL;
    if (UNLIKELY(!source || !on_value ||
                 (source->flags & (PROMISE_OWNED | PROMISE_ALIAS)) != PROMISE_OWNED))
        return add_any_then(handle, on_value, on_error, arg, release);
    struct promise *link;
    if (is_reusable(source)) {
        link = promise_renew(promises, source, PROMISE_OWNED);
        link->step = run_handler;
        promise_queue(handle.loop, link);
    } else if (LIKELY(!(source->flags & PROMISE_SETTLED) && !source->reactions.first &&
                      promises->spares.first)) {
        link = spare_take(promises, PROMISE_OWNED);
        link->step = run_handler;
        source->flags &= ~(uint32_t)PROMISE_OWNED;
        promise_add_reaction(source, link, true);
    } else {
        return add_any_then(handle, on_value, on_error, arg, release);
    }
    link->handler = (struct handler){{on_value}, on_error, arg, release};
    return promise_handle(handle.loop, link);
}

rota_promise rota_then(rota_promise source, rota_then_fn *on_value, void *arg, rota_fn *release)
{
    return rota_then_catch(source, on_value, NULL, arg, release);
}

rota_promise rota_catch(rota_promise source, rota_then_fn *on_error, void *arg, rota_fn *release)
{
    return rota_then_catch(source, NULL, on_error, arg, release);
}

rota_promise rota_finally(rota_promise source, rota_async_fn *fn, void *arg, rota_fn *release)
{
    if (!fn)
        return rota_then_catch(source, NULL, NULL, arg, release);
    return add_link(source, run_finally, (struct handler){{.on_either = fn}, NULL, arg, release});
}
