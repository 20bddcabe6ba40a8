/* A loop's promises as a whole: the end of a drain, statistics, and cancelling what is still
 * pending when the loop is freed. */
#include "async/function.h"
#include "async/promise.h"
#include "async/unhandled.h"

static void end_drain(rota_loop *loop)
{
    promises_of(loop)->streak = 0;
    promises_of(loop)->operations_must_wait = false;
    rota__loans_put_back(loop);
    rota__report_unhandled(loop);
}

static int open_promises(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    rota__slab_init(&promises->slab, &loop->memory, sizeof(struct promise));
    promises->end_drain = end_drain;
    return 0;
}

/* Freeing the loop drops the program's microtasks. A queued step must still run, because it owns a
 * value and an arg. Nothing may go on before the work that borrows from it has ended. */
static void begin_freeing(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    struct promise *promise;
    rota__drain_drop(loop); /* a job that has just ended may have queued its step */
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        if (promise->flags & PROMISE_QUEUED)
            queue_push(&loop->microtasks, promise->step, promise);
        if (promise->flags & PROMISE_COMBINED)
            promise->flags |= PROMISE_INTERRUPTED;
        if (promise->flags & PROMISE_FUNCTION)
            promise->flags |= FUNCTION_HELD_BACK;
    }
}

static void abort_unless_waiting(rota_loop *loop, struct promise *promise)
{
    bool is_operation = promise->flags & PROMISE_OPERATION;
    if (is_operation && promise->operation.calls->runs_functions)
        promise->operation.calls->cancel(loop, promise, promise->operation.id);
    else if (is_operation || promise->flags & PROMISE_RESOLVER)
        rota__promise_abort(loop, promise);
    else if (promise->flags & PROMISE_COMBINED && !promise->combined.inputs.first)
        rota__promise_cancel(loop, promise);
}

void rota__promises_abort(rota_loop *loop)
{
    struct promise *promise;
    SLAB_FOR_EACH (&promises_of(loop)->slab, index, promise)
        abort_unless_waiting(loop, promise);
    drain(loop);
}

/* What still waits is waiting for itself. Returns whether anything was. */
static bool break_circles(rota_loop *loop, struct promises *promises)
{
    bool found = false;
    struct promise *promise;
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        if (promise_is_pending(promise) && promise->source) {
            promise_unsubscribe(promise);
            promise_deliver_error(loop, promise, -ECANCELED);
            drain(loop);
            found = true;
        }
    }
    return found;
}

/* Runs after every close callback, and cancels whatever those did not settle. */
static void close_promises(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    struct promise *promise;
    rota__promises_abort(loop);
    while (break_circles(loop, promises))
        continue;
    SLAB_FOR_EACH (&promises->slab, index, promise) {
        if (promise->flags & PROMISE_SETTLED)
            rota_value_free(&promise->value);
    }
    if (promises->release_late_channels)
        promises->release_late_channels(loop);
    rota__slab_destroy(&promises->slab);
}

/* After a burst, a few spares could keep many of the slab's chunks from being given back. */
static void drop_spares(rota_loop *loop, void *state)
{
    struct promises *promises = state;
    while (promises->spares.first)
        rota__promise_deallocate(loop, spare_take(promises, 0));
    ASSERT(promises->spare_count == 0);
}

static void tally_promises(rota_loop *loop, void *state, rota_stats *stats)
{
    (void)loop;
    const struct promises *promises = state;
    rota__stats_count(stats, "promise", promises->slab.live - promises->spare_count);
}

struct kind rota__promise_kind = {
    .tally = tally_promises,
    .list = rota__list_functions,
    .state_size = sizeof(struct promises),
    .open = open_promises,
    .cancel = begin_freeing,
    .close = close_promises,
    .trim = drop_spares,
};
