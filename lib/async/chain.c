/* then, catch and finally. */
#include "async/promise.h"
#include "core/callback.h"

static inline void release_arg(rota_loop *loop, const struct promise *promise)
{
    if (promise->handler.release)
        promise->handler.release(loop, promise->handler.arg);
}

static rota_value pass_on(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop, (void)arg;
    return value;
}

/* Goes on down a chain for as long as the drain would have nothing else to run in between. */
static void run_handler(rota_loop *loop, void *arg)
{
    struct promise *promise = promise_begin_step(arg);
    for (;;) {
        rota_then_fn *fn =
            promise->value.result < 0 ? promise->handler.on_error : promise->handler.on_value;
        fn = fn ? fn : pass_on;
        callback_begin(loop, "promise handler", (any_fn *)fn);
        rota_value value = fn(loop, promise->value, promise->handler.arg);
        callback_end(loop);
        release_arg(loop, promise);
        struct promise *heir = promise_sole_heir(promise);
        if (!promise_is_wanted(promise) && value.result >= 0 && !value.destroy) {
            promise_free(loop, promise);
            return;
        }
        if (!heir || UNLIKELY(value.destroy == rota__value_drop_promise)) {
            value_move(&promise->value, &value);
            promise_resolve(loop, promise);
            return;
        }
        value_move(&heir->value, &value);
        heir->source = NULL;
        promise_free(loop, promise);
        if (heir->step != run_handler || !drain_is_clear(loop)) {
            promise_queue(loop, heir);
            return;
        }
        promise = heir;
    }
}

static void restore_outcome(rota_loop *loop, void *arg)
{
    struct promise *promise = promise_begin_step(arg);
    if (promise->value.result < 0) {
        value_destroy(&promise->saved);
    } else {
        value_destroy(&promise->value);
        promise->value = promise->saved;
    }
    rota__promise_settle(loop, promise);
}

/* As JavaScript does it: puts a then on the body's result that restores the outcome, and adopts
 * that. */
static void run_finally(rota_loop *loop, void *arg)
{
    struct promise *promise = promise_begin_step(arg);
    callback_begin(loop, "promise handler", (any_fn *)promise->handler.on_either);
    rota_value result = promise->handler.on_either(loop, promise->handler.arg);
    callback_end(loop);
    release_arg(loop, promise);
    struct promise *restorer = result.result < 0 ? NULL : promise_new(loop, 0);
    if (!restorer) {
        value_destroy(&promise->value);
        if (result.result >= 0) {
            value_destroy(&result);
            result = plain_value(promise_refusal(loop));
        }
        promise->value = result;
        rota__promise_settle(loop, promise);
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
    rota__promise_abandon(source);
    if (release)
        release(loop, arg);
    return failed_promise(loop, error);
}

/* The caller fills in the handlers. */
static ALWAYS_INLINE struct promise *add_link(rota_promise source, rota_fn *step, void *arg,
                                              rota_fn *release)
{
    struct promise *promise = promise_new(source.loop, PROMISE_OWNED);
    if (UNLIKELY(!promise))
        return NULL;
    promise->step = step;
    promise->handler.release = release;
    promise->handler.arg = arg;
    promise_wait_for(source.loop, promise, source);
    return promise;
}

rota_promise rota_then_catch(rota_promise source, rota_then_fn *on_value, rota_then_fn *on_error,
                             void *arg, rota_fn *release)
{
    struct promise *promise = add_link(source, run_handler, arg, release);
    if (!promise)
        return fail_to_chain(source, arg, release);
    promise->handler.on_value = on_value;
    promise->handler.on_error = on_error;
    return promise_handle(source.loop, promise);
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
    struct promise *promise = add_link(source, run_finally, arg, release);
    if (!promise)
        return fail_to_chain(source, arg, release);
    promise->handler.on_either = fn;
    return promise_handle(source.loop, promise);
}
