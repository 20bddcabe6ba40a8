/* While the loop is being freed, no handler or combination can be added to a promise, and no
 * promise adopted. Such a call fails, but not before the promises that it was given have settled:
 * their work may have borrowed from the stack of whoever hears of the failure. */
#include "async/promise.h"

struct promise *rota__promise_take_unfinished(rota_loop *loop, rota_promise handle)
{
    if (!loop || !loop->freeing || handle.loop != loop || !part_find(loop, &rota__promise_kind))
        return NULL;
    struct promise *named = slab_find(&promises_of(loop)->slab, handle.id);
    if (!named || !(named->flags & PROMISE_OWNED) ||
        !promise_is_pending(named->flags & PROMISE_ALIAS ? named->target : named))
        return NULL;
    return promise_consume(loop, named);
}

/* Each link waits for one promise, and then for the link before it, which is its `target`. */
static void end_wait(rota_loop *loop, void *arg)
{
    struct promise *link = promise_begin_step(arg);
    struct promise *earlier = link->target;
    rota_value unheard = link->value;
    link->target = NULL;
    if (earlier)
        promise_subscribe(loop, link, earlier);
    else
        promise_reject(loop, link, -ECANCELED);
    value_destroy(&unheard);
}

struct promise *rota__promise_outlast(rota_loop *loop, const rota_promise *handles, size_t count)
{
    struct promise *last = NULL;
    for (size_t i = 0; i < count; i++) {
        struct promise *work = rota__promise_take_unfinished(loop, handles[i]);
        struct promise *link = work ? rota__promise_add_to_slab(loop, PROMISE_HANDLED) : NULL;
        if (!link)
            continue;
        link->holds++;
        link->step = end_wait;
        link->target = last;
        promise_subscribe(loop, link, work);
        last = link;
    }
    return last;
}

rota_promise rota__refuse_promises(rota_loop *loop, const rota_promise *handles, size_t count,
                                   int error)
{
    struct promise *refusal = rota__promise_outlast(loop, handles, count);
    for (size_t i = 0; i < count; i++)
        rota__promise_abandon(handles[i]);
    if (!refusal)
        return failed_promise(loop, error);
    refusal->flags |= PROMISE_OWNED;
    return promise_handle(loop, refusal);
}
