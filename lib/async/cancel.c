/* Cancellation follows the chain of sources from a promise up to the operation that it waits for.
 * That operation rejects, and the rejection comes back down through the handlers like any other.
 *
 * The search stops below a promise that something else wants too, and only this branch is rejected.
 * If it finds a step that is queued or running, it sets PROMISE_CANCELLING there. The flag travels
 * with the outcome, and cancels the next operation that the chain waits for. */
#include "async/promise.h"

static void cancel_operation(rota_loop *loop, struct promise *promise)
{
    if (!promise->operation.cancel) {
        rota__promise_abort(loop, promise);
    } else if (!(promise->flags & PROMISE_CANCELLING)) {
        promise->flags |= PROMISE_CANCELLING;
        promise->operation.cancel(loop, promise, promise->operation.id);
    }
}

/* Only a step frees an input, so none is freed while it is in `branches`. */
static void list_inputs(const struct promise *combined, struct lifo *branches)
{
    LIST_FOR_EACH (&combined->combined.inputs, struct promise, input.node, input) {
        if (input->flags & PROMISE_LISTED)
            continue;
        input->flags |= PROMISE_LISTED;
        lifo_push(branches, &input->input.branch_node);
    }
}

static void cancel_branch(rota_loop *loop, struct promise *promise, struct lifo *branches)
{
    while (promise->source && !promise->source->holds &&
           ring_node_is_alone(&promise->reaction_node))
        promise = promise->source;

    if (promise->source) {
        promise_unsubscribe(promise);
        promise_deliver_error(loop, promise, -ECANCELED);
    } else if (promise->flags & PROMISE_RESOLVER) {
        rota__promise_abort(loop, promise);
    } else if (promise->flags & PROMISE_OPERATION) {
        cancel_operation(loop, promise);
    } else if (!(promise->flags & PROMISE_COMBINED)) {
        promise->flags |= PROMISE_CANCELLING;
    } else if (promise->combined.inputs.first) {
        list_inputs(promise, branches);
    } else {
        promise->flags &= ~(uint32_t)PROMISE_COMBINED; /* a race of no promises */
        promise_reject(loop, promise, -ECANCELED);
    }
}

void rota__promise_cancel(rota_loop *loop, struct promise *promise)
{
    if (promise->flags & PROMISE_SETTLED)
        return;
    /* The hold ends the search if promises wait for each other in a circle. */
    promise->holds++;
    struct lifo branches = {0};
    cancel_branch(loop, promise, &branches);
    while (branches.first) {
        struct promise *input =
            CONTAINER_OF(lifo_pop(&branches), struct promise, input.branch_node);
        ASSERT(input->flags & PROMISE_LISTED);
        input->flags &= ~(uint32_t)PROMISE_LISTED;
        cancel_branch(loop, input, &branches);
    }
    rota__promise_release(loop, promise);
}
