/* Cancellation follows the chain of sources from a promise up to the operation that it waits for.
 * That operation rejects, and the rejection comes back down through the handlers like any other.
 *
 * The search stops below a promise that something else wants too, and only this branch is rejected.
 * If it finds a step that is queued or running, it sets PROMISE_CANCELLING there. The flag travels
 * with the outcome, as far as the cancellation had come, and cancels the next operation that the
 * chain waits for.
 *
 * Withdrawal is the same search from a promise that has lost its last listener. It goes only where
 * none of the program's code would notice, and stops only the waits that ask for that. The
 * exception is a wait to take something, which is withdrawn from behind a catch or a finally too.
 */
#include "async/promise.h"

struct search {
    struct promise *start;
    struct lifo branches; /* inputs of combinations, still to be followed */
    enum unheard how;     /* of a withdrawal */
    bool spares_cancelled;
    bool must_wait; /* it found an async function, a step that may start one, or a real outcome */
};

static void cancel_operation(rota_loop *loop, struct promise *promise)
{
    if (!promise->operation.calls->cancel) {
        rota__promise_abort(loop, promise);
    } else if (!(promise->flags & PROMISE_CANCELLING)) {
        promise->flags |= PROMISE_CANCELLING;
        promise->operation.calls->cancel(loop, promise, promise->operation.id);
    }
}

/* Only a step frees an input, so none is freed while it is in `branches`. */
static void list_inputs(const struct promise *combined, struct search *search)
{
    LIST_FOR_EACH (&combined->combined.inputs, struct promise, input.node, input) {
        if (input->flags & PROMISE_LISTED)
            continue;
        input->flags |= PROMISE_LISTED;
        lifo_push(&search->branches, &input->input.branch_node);
    }
}

/* NULL when the search is over. */
static struct promise *next_branch(struct search *search)
{
    struct promise *input =
        LIST_OBJECT(lifo_pop(&search->branches), struct promise, input.branch_node);
    if (input)
        input->flags &= ~(uint32_t)PROMISE_LISTED;
    return input;
}

static bool is_only_listener(const struct promise *promise)
{
    return promise->source && !promise->source->holds &&
           ring_node_is_alone(&promise->reaction_node);
}

void rota__function_cancel_scopes(rota_loop *loop, struct promise *function,
                                  const struct promise *outer)
{
    struct ring_node *first = function->function.scopes.first;
    struct ring_node *node = outer ? outer->scope_node.next : first;
    if (!node || (outer && node == first))
        return;
    do {
        struct promise *scope = CONTAINER_OF(node, struct promise, scope_node);
        scope->operation.calls->cancel(loop, scope, scope->operation.id); /* queues its step */
        node = node->next;
    } while (node != first);
}

/* Returns whether the search goes on into it. */
static bool note_function(rota_loop *loop, struct promise *function, struct search *search)
{
    search->must_wait = true;
    if (search->spares_cancelled && function->flags & FUNCTION_WAS_CANCELLED)
        return false;
    function->flags |= FUNCTION_WAS_CANCELLED | FUNCTION_UNTOLD;
    rota__function_cancel_scopes(loop, function, NULL);
    return true;
}

/* Returns the promise at which the branch ends, or NULL if there is nothing to do there. */
static struct promise *follow_branch(rota_loop *loop, struct promise *promise,
                                     struct search *search)
{
    while (is_only_listener(promise)) {
        promise->flags |= PROMISE_INTERRUPTED;
        promise = promise->source;
        if (promise->flags & PROMISE_FUNCTION && !note_function(loop, promise, search))
            return NULL;
    }
    return promise;
}

/* For a promise whose step is queued or running. */
static void leave_for_next_wait(struct promise *promise, struct search *search)
{
    if (promise->flags & PROMISE_QUEUED) {
        search->must_wait = true;
        if ((promise->flags & (PROMISE_INTERRUPTED | PROMISE_CANCELLING)) == PROMISE_INTERRUPTED)
            promise->flags |= PROMISE_STOPPED;
    }
    promise->flags |= PROMISE_CANCELLING;
}

/* The reaction through which the search has come to an operation, or NULL if it began there. */
static struct promise *listener_of(const struct promise *operation, const struct search *search)
{
    return operation != search->start ? promise_first_reaction(operation) : NULL;
}

static void cancel_end(rota_loop *loop, struct promise *promise, struct search *search)
{
    if (promise->source) {
        promise->flags |= PROMISE_INTERRUPTED;
        promise_unsubscribe(promise);
        promise_deliver_error(loop, promise, -ECANCELED);
    } else if (promise->flags & PROMISE_RESOLVER) {
        rota__promise_abort(loop, promise);
    } else if (promise->flags & PROMISE_OPERATION) {
        const struct promise *listener = listener_of(promise, search);
        search->must_wait |= promise->operation.calls->runs_functions;
        cancel_operation(loop, promise);
        search->must_wait |=
            listener && listener->flags & PROMISE_QUEUED && cancelling_was_too_late(listener);
    } else if (!(promise->flags & PROMISE_COMBINED)) {
        leave_for_next_wait(promise, search);
    } else if (promise->combined.inputs.first) {
        promise->flags |= PROMISE_INTERRUPTED;
        list_inputs(promise, search);
    } else {
        promise->flags &= ~(uint32_t)PROMISE_COMBINED; /* a race of no promises */
        promise_reject(loop, promise, -ECANCELED);
    }
}

static void cancel_sources(rota_loop *loop, struct search *search)
{
    /* The hold ends the search if promises wait for each other in a circle. */
    search->start->holds++;
    for (struct promise *branch = search->start; branch; branch = next_branch(search)) {
        struct promise *end = follow_branch(loop, branch, search);
        if (end)
            cancel_end(loop, end, search);
    }
    rota__promise_release(loop, search->start);
}

static bool cancel(rota_loop *loop, struct promise *promise, bool spares_cancelled)
{
    struct search search = {promise, .spares_cancelled = spares_cancelled};
    if (promise->flags & PROMISE_SETTLED)
        return false;
    if (!(promise->flags & PROMISE_FUNCTION) || note_function(loop, promise, &search))
        cancel_sources(loop, &search);
    return search.must_wait;
}

void rota__promise_cancel(rota_loop *loop, struct promise *promise)
{
    cancel(loop, promise, false);
}

bool rota__promise_stop(rota_loop *loop, struct promise *promise)
{
    return cancel(loop, promise, true);
}

void rota__function_interrupt(rota_loop *loop, struct promise *function)
{
    cancel_sources(loop, &(struct search){function, .spares_cancelled = true});
}

void rota__promise_cancel_next(rota_loop *loop, struct promise *promise)
{
    promise->flags &= ~(uint32_t)(PROMISE_CANCELLING | PROMISE_STOPPED);
    if (promise->flags & FUNCTION_UNTOLD)
        rota__function_cancel_scopes(loop, promise, NULL);
    cancel_sources(loop, &(struct search){promise, .spares_cancelled = true});
}

static void return_loans(rota_value *value, const struct search *search)
{
    if (value_is_lent(value))
        search->start->flags |= PROMISE_HANDLED;
    value_return_loans(value);
}

static void return_collected(struct promise *combined, const struct search *search)
{
    if (combined->combined.decided)
        return_loans(&combined->value, search);
    else if (value_is_lent(&combined->value))
        for (size_t i = 0; i < combined->value.count; i++)
            return_loans(&combined->value.items[i], search);
}

/* What only this promise will hear of, if it passes that on unseen; or NULL. */
static struct promise *relayed_by(const struct promise *promise)
{
    if (promise->flags & PROMISE_ADOPTING)
        return promise->target->holds == 1 && !promise->target->reactions.first ? promise->target
                                                                                : NULL;
    return promise->flags & PROMISE_RELAY && is_only_listener(promise) ? promise->source : NULL;
}

/* Behind a catch or a finally, a wait has lost no race: its handler would see the rejection. */
static enum unheard reason_for_input(const struct promise *input, const struct search *search)
{
    return input->input.combined->flags & PROMISE_UNHEARD * search->how ? search->how
                                                                        : UNHEARD_DROPPED;
}

static void withdraw_branch(rota_loop *loop, struct promise *promise, struct search *search)
{
    enum unheard how = promise == search->start ? search->how : reason_for_input(promise, search);
    for (struct promise *next = promise; next; next = relayed_by(promise)) {
        promise = next;
        if (promise->flags & PROMISE_UNHEARD * how)
            return;
        promise->flags |= PROMISE_UNHEARD * how;
        if (promise->flags & PROMISE_WATCHFUL)
            how = UNHEARD_DROPPED;
    }
    if (promise->flags & PROMISE_OPERATION) {
        if (!(promise->operation.calls->withdrawn_if & how))
            return;
        search->start->flags |= PROMISE_HANDLED;
        struct promise *listener = listener_of(promise, search);
        cancel_operation(loop, promise);
        /* Another thread may have served it, and what it took must go back before the winner runs.
         */
        if (listener && listener->flags & PROMISE_QUEUED)
            return_loans(&listener->value, search);
    } else if (promise->flags & PROMISE_COMBINED) {
        list_inputs(promise, search);
        return_collected(promise, search);
    } else if (promise->flags & PROMISE_RESTORING) {
        return_loans(&promise->saved, search);
    } else if (promise->flags & PROMISE_SETTLED ||
               (promise->flags & PROMISE_RELAY && promise->flags & PROMISE_QUEUED &&
                !(promise->flags & PROMISE_ADOPTING))) {
        return_loans(&promise->value, search);
    }
}

void rota__promise_withdraw(rota_loop *loop, struct promise *promise, enum unheard how)
{
    struct search search = {promise, .how = how};
    promise->holds++;
    /* Freeing the loop ends every wait. */
    for (struct promise *branch = promise; branch && !loop->freeing; branch = next_branch(&search))
        withdraw_branch(loop, branch, &search);
    rota__promise_release(loop, promise);
}
