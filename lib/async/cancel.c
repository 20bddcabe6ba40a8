/* Cancellation follows the chain of sources from a promise up to the operation that it waits for.
 * That operation rejects, and the rejection comes back down through the handlers like any other.
 *
 * The search stops below a promise that something else wants too, and only this branch is rejected.
 * If it finds a step that is queued or running, it sets PROMISE_CANCELLING there. The flag travels
 * with the outcome, and cancels the next operation that the chain waits for.
 *
 * Withdrawal is the same search from a promise that has lost its last listener. It goes only where
 * none of the program's code would notice, and stops only the waits that ask for that. */
#include "async/promise.h"

struct search {
    struct promise *start;
    struct lifo branches; /* inputs of combinations, still to be followed */
    bool found_function;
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

static void note_function(rota_loop *loop, struct promise *function, struct search *search)
{
    search->found_function = true;
    function->flags |= FUNCTION_CANCELLED;
    rota__function_cancel_scopes(loop, function, NULL);
}

/* Returns the promise at which the branch ends. */
static struct promise *follow_branch(rota_loop *loop, struct promise *promise,
                                     struct search *search)
{
    for (;;) {
        if (promise->source)
            promise->flags |= PROMISE_INTERRUPTED;
        if (!is_only_listener(promise))
            return promise;
        promise = promise->source;
        if (promise->flags & PROMISE_FUNCTION)
            note_function(loop, promise, search);
    }
}

static void cancel_end(rota_loop *loop, struct promise *promise, struct search *search)
{
    if (promise->source) {
        promise_unsubscribe(promise);
        promise_deliver_error(loop, promise, -ECANCELED);
    } else if (promise->flags & PROMISE_RESOLVER) {
        rota__promise_abort(loop, promise);
    } else if (promise->flags & PROMISE_OPERATION) {
        search->found_function |= promise->operation.calls->runs_functions;
        cancel_operation(loop, promise);
    } else if (!(promise->flags & PROMISE_COMBINED)) {
        promise->flags |= PROMISE_CANCELLING;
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
    for (struct promise *branch = search->start; branch; branch = next_branch(search))
        cancel_end(loop, follow_branch(loop, branch, search), search);
    rota__promise_release(loop, search->start);
}

bool rota__promise_cancel(rota_loop *loop, struct promise *promise)
{
    if (promise->flags & PROMISE_SETTLED)
        return false;
    struct search search = {promise};
    if (promise->flags & PROMISE_FUNCTION)
        note_function(loop, promise, &search);
    cancel_sources(loop, &search);
    return search.found_function;
}

void rota__function_interrupt(rota_loop *loop, struct promise *function)
{
    cancel_sources(loop, &(struct search){function});
}

void rota__promise_cancel_next(rota_loop *loop, struct promise *promise)
{
    promise->flags &= ~(uint32_t)PROMISE_CANCELLING;
    if (promise->flags & FUNCTION_CANCELLED)
        rota__promise_cancel(loop, promise);
    else
        cancel_sources(loop, &(struct search){promise});
}

static void return_collected(struct promise *combined)
{
    if (combined->combined.decided)
        value_return_loans(&combined->value);
    else if (value_is_lent(&combined->value))
        for (size_t i = 0; i < combined->value.count; i++)
            value_return_loans(&combined->value.items[i]);
}

static void withdraw_branch(rota_loop *loop, struct promise *promise, enum unheard how,
                            struct search *search)
{
    uint32_t searched = PROMISE_UNHEARD * how;
    for (;; promise = promise->source) {
        if (promise->flags & searched)
            return;
        promise->flags |= searched;
        if (!(promise->flags & PROMISE_RELAY) || !is_only_listener(promise))
            break;
    }
    if (promise->flags & PROMISE_OPERATION && promise->operation.calls->withdrawn_if & how) {
        search->start->flags |= PROMISE_HANDLED;
        cancel_operation(loop, promise);
    } else if (promise->flags & PROMISE_COMBINED) {
        list_inputs(promise, search);
        if (value_is_lent(&promise->value))
            search->start->flags |= PROMISE_HANDLED;
        return_collected(promise);
    } else if (promise->flags & PROMISE_RELAY && promise->flags & PROMISE_QUEUED &&
               value_is_lent(&promise->value)) {
        search->start->flags |= PROMISE_HANDLED;
        value_return_loans(&promise->value);
    }
}

void rota__promise_withdraw(rota_loop *loop, struct promise *promise, enum unheard how)
{
    struct search search = {promise};
    promise->holds++;
    /* Freeing the loop ends every wait. */
    for (struct promise *branch = promise; branch && !loop->freeing; branch = next_branch(&search))
        withdraw_branch(loop, branch, how, &search);
    rota__promise_release(loop, promise);
}
