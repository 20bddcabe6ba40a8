/* Cancellation climbs from a promise to the operation that it waits for. That rejects, and the
 * rejection comes back down through the handlers like any other.
 *
 * The climb stops below a promise that something else wants too, and cuts only this branch. If it
 * finds a step under way, PROMISE_CANCELLING follows the outcome to the next operation. */
#include "async/promise.h"

void rota__promise_abort(rota_loop *loop, struct promise *promise)
{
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

static void cancel_operation(rota_loop *loop, struct promise *promise)
{
    if (!promise->operation.cancel) {
        rota__promise_abort(loop, promise);
    } else if (!(promise->flags & PROMISE_CANCELLING)) {
        promise->flags |= PROMISE_CANCELLING;
        promise->operation.cancel(loop, promise, promise->operation.id);
    }
}

/* An input is freed only by a step, so none is while it is listed. */
static void list_inputs(const struct promise *combined, struct promise **branches)
{
    for (struct promise *input = combined->combined.inputs; input; input = input->input.next) {
        if (input->flags & PROMISE_LISTED)
            continue;
        input->flags |= PROMISE_LISTED;
        input->input.next_listed = *branches;
        *branches = input;
    }
}

static void cancel_branch(rota_loop *loop, struct promise *promise, struct promise **branches)
{
    while (promise->source && !promise->source->holds && promise->next == promise)
        promise = promise->source;

    if (promise->source) {
        rota__promise_unsubscribe(promise);
        promise_deliver_error(loop, promise, -ECANCELED);
    } else if (promise->flags & PROMISE_RESOLVER) {
        rota__promise_abort(loop, promise);
    } else if (promise->flags & PROMISE_OPERATION) {
        cancel_operation(loop, promise);
    } else if (!(promise->flags & PROMISE_COMBINED)) {
        promise->flags |= PROMISE_CANCELLING;
    } else if (promise->combined.inputs) {
        list_inputs(promise, branches);
    } else {
        promise_reject(loop, promise, -ECANCELED);
    }
}

void rota__promise_cancel(rota_loop *loop, struct promise *promise)
{
    if (promise->flags & PROMISE_SETTLED)
        return;
    /* The hold ends the climb if promises wait for each other in a ring. */
    promise->holds++;
    struct promise *branches = NULL;
    cancel_branch(loop, promise, &branches);
    while (branches) {
        struct promise *input = branches;
        branches = input->input.next_listed;
        input->flags &= ~(uint32_t)PROMISE_LISTED;
        cancel_branch(loop, input, &branches);
    }
    rota__promise_release(loop, promise);
}

int rota_promise_cancel(rota_promise handle)
{
    struct promise *promise = promise_find(handle.loop, handle.id, PROMISE_OWNED);
    if (!promise)
        return rota__promise_error(handle.loop, handle);
    if (promise->flags & PROMISE_ALIAS)
        promise = promise->target;
    if (promise->flags & PROMISE_SETTLED)
        return -EALREADY;
    promise->flags |= PROMISE_HANDLED;
    rota__promise_cancel(handle.loop, promise);
    return 0;
}
