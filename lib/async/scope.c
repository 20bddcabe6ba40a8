/* Scopes. One is an operation that ends when it has been left and has no children; its promise is
 * what rota_scope_join() returns, and has the same id as the scope. Each child has a reaction that
 * reports here.
 *
 * Children are cancelled by the promise's step and not at once, so that however deeply scopes nest,
 * cancelling them costs no stack. */
#include "async/fibre.h"
#include "async/function.h"
#include "async/promise.h"

/* It only moves forward. */
enum scope_stage { SCOPE_RUNNING, SCOPE_STOPPING, SCOPE_STOPPED };

struct scope {
    struct promise *promise;
    struct promise *owner; /* the async function that opened it, if any */
    struct list children;
    rota_timer deadline;
    rota_value outcome; /* 0 while it is running */
    enum scope_stage stage;
    bool is_joined;
    bool was_cancelled; /* from outside */
    bool tells_owner;   /* it was stopped from within, which its owner's await has to be told */
};

static struct scope *scope_of(const struct promise *promise)
{
    return (struct scope *)(uintptr_t)promise->operation.id;
}

static bool owner_is_leaving(const struct scope *scope)
{
    return scope->owner && scope->owner->flags & FUNCTION_LEAVING;
}

/* A function that returns without joining fails as the scope did, unless it has a failure of its
 * own. Returns the value that is left over. */
static rota_value pass_failure_to_owner(const struct scope *scope)
{
    rota_value own = scope->owner->value;
    bool has_failed = scope->outcome.result < 0 && scope->outcome.result != -ECANCELED;
    if (!has_failed || (own.result < 0 && own.result != -ECANCELED))
        return scope->outcome;
    scope->owner->value = scope->outcome;
    return own;
}

static void finish_if_done(rota_loop *loop, struct scope *scope)
{
    struct promise *promise = scope->promise;
    struct promise *owner = scope->owner;
    bool is_left = scope->is_joined || owner_is_leaving(scope) || (loop->freeing && !owner);
    if (!is_left || scope->children.first || scope->stage == SCOPE_STOPPING ||
        promise->flags & PROMISE_QUEUED)
        return;
    rota_value outcome = scope->outcome;
    rota_value unwanted = plain_value(0);
    if (!scope->is_joined)
        promise->flags |= PROMISE_HANDLED;
    if (scope->was_cancelled) {
        unwanted = outcome;
        outcome = plain_value(-ECANCELED);
    } else if (!scope->is_joined && owner && !loop->freeing) {
        outcome = pass_failure_to_owner(scope);
    }
    if (owner) {
        ring_remove(&owner->function.scopes, &promise->scope_node);
        if (owner_is_leaving(scope) && !owner->function.scopes.first)
            promise_queue(loop, owner);
    }
    if (scope->deadline.loop)
        rota_timer_cancel(scope->deadline);
    loop_free(loop, scope);
    promise->flags &= ~(uint32_t)(PROMISE_OPERATION | PROMISE_CANCELLING);
    promise->value = outcome;
    rota__promise_settle(loop, promise);
    value_destroy(&unwanted);
}

static void cancel_children(rota_loop *loop, struct scope *scope)
{
    /* Only a step removes a child, and none can be added now. */
    LIST_FOR_EACH (&scope->children, struct promise, child.node, child) {
        if (child->source)
            rota__promise_stop(loop, child->source);
    }
    if (scope->tells_owner && !scope->is_joined && !owner_is_leaving(scope)) {
        rota__function_cancel_scopes(loop, scope->owner, scope->promise);
        rota__function_interrupt(loop, scope->owner);
    }
}

static void run_step(rota_loop *loop, void *arg)
{
    struct scope *scope = scope_of(promise_begin_step(arg));
    /* Freeing the loop cancels everything in its own time. */
    if (scope->stage == SCOPE_STOPPING && !loop->freeing)
        cancel_children(loop, scope);
    scope->stage = SCOPE_STOPPED;
    finish_if_done(loop, scope);
}

/* Consumes `reason`. The first is the scope's outcome. */
static void stop(rota_loop *loop, struct scope *scope, rota_value reason, bool from_within)
{
    if (!(scope->promise->flags & PROMISE_QUEUED) && scope->stage != SCOPE_STOPPING)
        promise_queue(loop, scope->promise);
    if (scope->stage != SCOPE_RUNNING) {
        value_destroy(&reason);
        return;
    }
    scope->stage = SCOPE_STOPPING;
    scope->outcome = reason;
    scope->tells_owner = from_within && scope->owner;
}

/* An owner that returns the promise of its join, and has not been cancelled, is only waiting. */
static bool is_returned(const struct scope *scope)
{
    return scope->is_joined && promise_is_wanted(scope->promise) && owner_is_leaving(scope) &&
           scope->owner->value.destroy == rota__value_drop_promise &&
           !(scope->owner->flags & FUNCTION_UNTOLD);
}

/* This outranks an earlier reason. An owner that was told of both by one await would otherwise take
 * it for the scope's alone, and might try again. */
static void cancel_scope(rota_loop *loop, struct promise *promise, uint64_t id)
{
    (void)id;
    struct scope *scope = scope_of(promise);
    if (is_returned(scope) && !(promise->flags & PROMISE_CANCELLING))
        return;
    scope->was_cancelled |= !owner_is_leaving(scope);
    stop(loop, scope, plain_value(-ECANCELED), false);
}

static const struct promised_calls scope_calls = {"the children of a scope", cancel_scope,
                                                  .runs_functions = true};

static void pass_deadline(rota_loop *loop, void *scope)
{
    stop(loop, scope, plain_value(-ETIMEDOUT), true);
}

static void end_child(rota_loop *loop, void *arg)
{
    struct promise *child = promise_begin_step(arg);
    struct scope *scope = child->child.scope;
    rota_value outcome = child->value;
    /* The child counts until its value is freed, since that may use what the child borrowed. */
    if (outcome.result < 0 && scope->stage == SCOPE_RUNNING)
        stop(loop, scope, outcome, true);
    else
        value_destroy(&outcome);
    list_remove(&scope->children, &child->child.node);
    promise_free(loop, child);
    finish_if_done(loop, scope);
}

static struct scope *find_scope(rota_scope handle)
{
    const struct promise *promise = promise_find(handle.loop, handle.id, PROMISE_OPERATION);
    return promise && promise->operation.calls == &scope_calls ? scope_of(promise) : NULL;
}

int rota_scope_open(rota_loop *loop, rota_duration limit, rota_scope *handle)
{
    if (!handle)
        return -EINVAL;
    *handle = (rota_scope){0};
    struct promise *promise = promise_new(loop, PROMISE_OPERATION);
    if (!promise)
        return promise_refusal(loop);
    struct scope *scope = loop_alloc(loop, sizeof *scope);
    rota_timer deadline = {0};
    int error = scope ? 0 : -ENOMEM;
    if (!error && limit.ns != NEVER)
        error = rota_timer_start(loop, limit, pass_deadline, scope, &deadline);
    if (error) {
        loop_free(loop, scope);
        promise_free(loop, promise);
        return error;
    }
    const struct fibre *running = promises_of(loop)->running;
    *scope = (struct scope){promise, running ? running->promise : NULL, .deadline = deadline};
    promise->step = run_step;
    promise->operation.calls = &scope_calls;
    promise->operation.id = (uintptr_t)scope;
    if (scope->owner)
        ring_append(&scope->owner->function.scopes, &promise->scope_node);
    *handle = (rota_scope){loop, promise_handle(loop, promise).id};
    return 0;
}

/* The child keeps the scope from ending, and the caller gives it something to wait for. */
static struct promise *add_child(rota_loop *loop, struct scope *scope)
{
    struct promise *child = promise_new(loop, 0);
    if (!child) {
        stop(loop, scope, plain_value(-ENOMEM), true);
        return NULL;
    }
    child->step = end_child;
    child->child.scope = scope;
    list_append(&scope->children, &child->child.node);
    return child;
}

int rota_scope_start(rota_scope handle, rota_async_fn *fn, void *arg)
{
    struct scope *scope = find_scope(handle);
    if (!fn || !scope)
        return fn ? stale_error(handle.loop) : -EINVAL;
    if (scope->stage != SCOPE_RUNNING)
        return -ECANCELED;
    struct promise *child = add_child(handle.loop, scope);
    return child ? rota__function_start_child(handle.loop, fn, arg, child) : -ENOMEM;
}

/* The work has begun, so even a scope that has been stopped must wait for it. */
int rota_scope_add(rota_scope handle, rota_promise work)
{
    rota_loop *loop = handle.loop;
    struct scope *scope = find_scope(handle);
    struct promise *child = scope ? add_child(loop, scope) : NULL;
    if (!child) {
        rota__function_outlast(work);
        rota__promise_abandon(work);
        return scope ? -ENOMEM : stale_error(loop);
    }
    promise_wait_for(loop, child, work);
    if (scope->stage == SCOPE_RUNNING)
        return 0;
    if (scope->stage == SCOPE_STOPPED && child->source)
        rota__promise_stop(loop, child->source);
    return -ECANCELED;
}

int rota_scope_cancel(rota_scope handle)
{
    struct scope *scope = find_scope(handle);
    if (!scope)
        return stale_error(handle.loop);
    stop(handle.loop, scope, plain_value(-ECANCELED), true);
    return 0;
}

/* Joining tells the owner what the cancellation that is waiting for its next await would have,
 * unless that is for another reason too. */
static void forget_interruption(struct scope *scope)
{
    struct promise *owner = scope->owner;
    scope->tells_owner = false;
    if ((owner->flags & (PROMISE_CANCELLING | FUNCTION_UNTOLD)) != PROMISE_CANCELLING)
        return;
    const struct ring_node *node = owner->function.scopes.first;
    do {
        if (scope_of(CONTAINER_OF(node, struct promise, scope_node))->tells_owner)
            return;
        node = node->next;
    } while (node != owner->function.scopes.first);
    owner->flags &= ~(uint32_t)(PROMISE_CANCELLING | PROMISE_STOPPED);
}

rota_promise rota_scope_join(rota_scope handle)
{
    rota_loop *loop = handle.loop;
    struct scope *scope = find_scope(handle);
    if (loop && loop->freeing)
        return failed_promise(loop, -ECANCELED);
    if (!scope || scope->is_joined)
        return rota__rejected(loop, scope ? -EALREADY : stale_error(loop));
    struct promise *promise = scope->promise;
    promise->flags |= PROMISE_OWNED;
    promise->holds++;
    scope->is_joined = true;
    if (scope->tells_owner)
        forget_interruption(scope);
    finish_if_done(loop, scope);
    return promise_handle(loop, promise);
}
