/* Suspended functions, in the list of what keeps a loop alive. */
#include "async/function.h"
#include "async/promise.h"
#include "core/culprit.h"

/* Chains can be endless, or circles. */
enum { MOST_LINKS = 64 };

/* Follows links that only wait, to the promise that says most. */
static const struct promise *awaited_by(const struct promise *function)
{
    const struct promise *promise = function->source;
    for (int links = 0; links < MOST_LINKS; links++) {
        if (!promise->source || promise->flags & PROMISE_FUNCTION)
            break;
        promise = promise->source;
    }
    return promise;
}

static const char *name_of(const struct promise *promise)
{
    if (promise->flags & PROMISE_OPERATION)
        return promise->operation.calls->name;
    if (promise->flags & PROMISE_RESOLVER)
        return "a promise of the program's";
    return promise->flags & PROMISE_COMBINED ? "a combination" : "a chain of promises";
}

/* NULL if none is pending. */
static const struct promise *first_pending_input(const struct promise *combined)
{
    LIST_FOR_EACH (&combined->combined.inputs, struct promise, input.node, input) {
        if (input->source)
            return awaited_by(input);
    }
    return NULL;
}

static void list_function(const struct promise *function, struct listing *listing)
{
    const char *kind = "async function";
    any_fn *name = function->function.name;
    if (!function->source || listing->count >= listing->capacity) {
        rota__listing_add(listing, kind, name, "%s",
                          function->flags & FUNCTION_LEAVING ? "awaiting the children of a scope"
                                                             : "about to go on");
        return;
    }
    const struct promise *awaited = awaited_by(function);
    size_t others = 0;
    if (awaited->flags & PROMISE_COMBINED && first_pending_input(awaited)) {
        others = awaited->combined.waiting - 1;
        awaited = first_pending_input(awaited);
    }
    struct function_name callee;
    if (awaited->flags & PROMISE_FUNCTION)
        callee = rota__function_name(awaited->function.name);
    const char *what = awaited->flags & PROMISE_FUNCTION ? callee.text : name_of(awaited);
    if (others)
        rota__listing_add(listing, kind, name, "awaiting %s and %zu more", what, others);
    else
        rota__listing_add(listing, kind, name, "awaiting %s", what);
}

void rota__list_functions(rota_loop *loop, void *state, struct listing *listing)
{
    (void)loop;
    const struct promises *promises = state;
    const struct promise *promise;
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        bool is_suspended = promise->source || promise->flags & (PROMISE_QUEUED | FUNCTION_LEAVING);
        if (promise->flags & PROMISE_FUNCTION && is_suspended)
            list_function(promise, listing);
    }
}
