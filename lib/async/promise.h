/* The inside of a promise.
 *
 * One object is both a promise and the reaction that feeds it, so a link of a chain is a single
 * allocation. It waits in its source's ring of reactions; when the source settles, the outcome is
 * delivered to its `value` and its `step` is queued as a microtask. The step settles it, or makes
 * it wait for something else.
 *
 * Every promise has room reserved in the microtask queue, so settling cannot fail. It is freed once
 * it has settled and nothing holds it.
 */
#ifndef ROTA_ASYNC_PROMISE_H
#define ROTA_ASYNC_PROMISE_H

#include "async/promised.h"
#include "async/value.h"
#include "core/handle.h"

enum {
    PROMISE_OWNED = 1 << 0, /* the program's handle is unconsumed */
    PROMISE_SETTLED = 1 << 1,
    PROMISE_QUEUED = 1 << 2,
    PROMISE_HANDLED = 1 << 3,
    PROMISE_CANCELLING = 1 << 4, /* a cancellation has yet to meet an operation that it can stop */
    PROMISE_LISTED = 1 << 5,     /* in a cancellation's list of branches */
    /* These say which member of the union is in use. */
    PROMISE_ALIAS = 1 << 6,
    PROMISE_RESOLVER = 1 << 7,
    PROMISE_OPERATION = 1 << 8,
    PROMISE_COMBINED = 1 << 9,
    PROMISE_SPARE = 1 << 10,
};

/* Up to this many freed promises are kept ready, with their room in the queue. */
enum { MOST_SPARES = 2048 };

struct handler {
    union {
        rota_then_fn *on_value;
        rota_async_fn *on_either;
    };
    rota_then_fn *on_error;
    void *arg;
    rota_fn *release;
};

struct promise {
    uint32_t generation;
    uint32_t index;
    uint32_t flags;
    uint32_t holds; /* handles, and whatever else will want the outcome but is not yet a reaction */
    struct promise *reactions; /* the oldest */
    struct promise *source;
    struct promise *next; /* among its source's reactions, or among unhandled rejections */
    struct promise *previous;
    rota_fn *step;
    rota_value value; /* the source's outcome while queued; its own once settled */
    union {
        struct promise *target; /* of an alias, or of an adoption that has yet to subscribe */
        struct call on_cancel;  /* of a resolver */
        struct {
            promised_cancel_fn *cancel;
            uint64_t id;
        } operation;
        struct handler handler;
        rota_value saved; /* the outcome that a finally restores */
        struct {
            struct promise *inputs;
            size_t waiting;
            uint8_t rule;
        } combined;
        struct {
            struct promise *combined; /* NULL once that has settled */
            struct promise *next;
            struct promise *next_listed;
            size_t position;
        } input;
        rota_timer timer;
        struct fibre *fibre;
    };
};

/* A loop's state. */
struct promises {
    struct slab slab;
    struct promise *spares; /* linked by `next` */
    size_t spare_count;
    struct promise *newest; /* or NULL; most handles are used next, and this spares the look-up */
    struct fibre *running;  /* the async function that may await */
    struct promise *first_unhandled;
    struct promise *last_unhandled;
    rota_unhandled_fn *on_unhandled;
    void *unhandled_arg;
};

extern HIDDEN struct kind rota__promise_kind;

/* Checks the loop, and gives it its state. */
int rota__promises_open(rota_loop *loop);
/* Behind promise_new() and promise_free(), when there are no spares or too many. */
struct promise *rota__promise_allocate(rota_loop *loop, uint32_t flags);
void rota__promise_deallocate(rota_loop *loop, const struct promise *promise);

/* Gives a pending promise the outcome that is in its `value`. It may be freed. */
void rota__promise_settle(rota_loop *loop, struct promise *promise);
/* Makes `promise` wait for `source`, and gives up one hold on that. */
void rota__promise_subscribe(rota_loop *loop, struct promise *promise, struct promise *source);
void rota__promise_unsubscribe(struct promise *promise);
/* Settles as `target` does, two steps later at the soonest. Takes over one hold on it. */
void rota__promise_adopt(rota_loop *loop, struct promise *promise, struct promise *target);
/* The same for the handle in its `value`. */
void rota__promise_adopt_value(rota_loop *loop, struct promise *promise);
/* Consumes a duplicate handle, and returns the promise that it held. */
struct promise *rota__promise_take_alias(rota_loop *loop, struct promise *alias);
/* Gives up one hold. */
void rota__promise_release(rota_loop *loop, struct promise *promise);
/* Why a handle names no promise of `loop`. */
int rota__promise_error(const rota_loop *loop, rota_promise handle);
/* Consumes a handle on behalf of a call that has failed, which reports for both. */
void rota__promise_abandon(rota_promise handle);

void rota__promise_cancel(rota_loop *loop, struct promise *promise);
/* Rejects a promise that has a resolver or an operation, without waiting for either. */
void rota__promise_abort(rota_loop *loop, struct promise *promise);
/* Reports the rejection when the drain ends, unless it is handled by then. */
void rota__promise_watch_rejection(rota_loop *loop, struct promise *promise);

/* NULL unless the loop, which may itself be NULL, is usable and has had a promise. */
static inline struct promises *usable_promises(const rota_loop *loop)
{
    struct part *part = loop_is_usable(loop) ? part_find(loop, &rota__promise_kind) : NULL;
    return LIKELY(part) ? (void *)part->state : NULL;
}

static inline struct promises *promises_of(const rota_loop *loop)
{
    return part_state(loop, &rota__promise_kind);
}

/* A rejection that needs no memory. No object has generation 0, so the id can be the error. */
static inline rota_promise failed_promise(rota_loop *loop, int error)
{
    return (rota_promise){loop, (uint32_t)-error};
}

static inline rota_promise promise_handle(rota_loop *loop, const struct promise *promise)
{
    return (rota_promise){loop, slab_id(promise->generation, promise->index)};
}

static ALWAYS_INLINE struct promise *promise_reset(struct promises *promises,
                                                   struct promise *promise, uint32_t flags)
{
    promise->flags = flags;
    promise->holds = flags & PROMISE_OWNED;
    promise->reactions = NULL;
    promise->source = NULL;
    return promises->newest = promise;
}

/* Makes a used object a pending promise that no earlier handle names. Its `value` is untouched. */
static ALWAYS_INLINE struct promise *promise_renew(struct promises *promises,
                                                   struct promise *promise, uint32_t flags)
{
    if (UNLIKELY(++promises->slab.generation == 0))
        promises->slab.generation = 1;
    promise->generation = promises->slab.generation;
    return promise_reset(promises, promise, flags);
}

/* There must be a spare. */
static ALWAYS_INLINE struct promise *spare_take(struct promises *promises, uint32_t flags)
{
    struct promise *promise = promises->spares;
    UNPOISON(promise, sizeof *promise);
    promises->spares = promise->next;
    promises->spare_count--;
    return promise_renew(promises, promise, flags);
}

/* A pending promise, held by its handle if `flags` has PROMISE_OWNED. NULL on failure, which
 * promise_refusal() then names. */
static ALWAYS_INLINE struct promise *promise_new(rota_loop *loop, uint32_t flags)
{
    struct promises *promises = usable_promises(loop);
    return LIKELY(promises && promises->spares) ? spare_take(promises, flags)
                                                : rota__promise_allocate(loop, flags);
}

static inline int promise_refusal(const rota_loop *loop)
{
    return loop_is_usable(loop) ? -ENOMEM : rota__loop_refusal(loop);
}

static ALWAYS_INLINE void spare_add(rota_loop *loop, struct promises *promises,
                                    struct promise *promise)
{
    if (UNLIKELY(promises->spare_count == MOST_SPARES)) {
        rota__promise_deallocate(loop, promise);
        return;
    }
    promise->flags = PROMISE_SPARE;
    promise->next = promises->spares;
    promises->spares = promise;
    promises->spare_count++;
    POISON(&promise->previous, sizeof *promise - offsetof(struct promise, previous));
}

/* It is not queued, and nothing refers to it. */
static ALWAYS_INLINE void promise_free(rota_loop *loop, struct promise *promise)
{
    spare_add(loop, promises_of(loop), promise);
}

/* NULL unless the id names the newest promise, which may be consumed or freed by now. */
static ALWAYS_INLINE struct promise *promise_newest(const struct promises *promises, uint64_t id)
{
    struct promise *promise = promises->newest;
    return LIKELY(promise && promise->index == (uint32_t)id && promise->generation == id >> 32)
               ? promise
               : NULL;
}

/* NULL unless the id names a promise that has `flag`. */
static ALWAYS_INLINE struct promise *promise_find(const rota_loop *loop, uint64_t id, uint32_t flag)
{
    const struct promises *promises = usable_promises(loop);
    if (UNLIKELY(!promises))
        return NULL;
    struct promise *promise = promise_newest(promises, id);
    if (!promise)
        promise = slab_find(&promises->slab, id);
    return LIKELY(promise && promise->flags & flag) ? promise : NULL;
}

/* Consumes a handle, whose hold passes to the caller. NULL if it names no promise of `loop`. */
static ALWAYS_INLINE struct promise *promise_take(rota_loop *loop, rota_promise handle)
{
    struct promise *promise =
        LIKELY(handle.loop == loop) ? promise_find(loop, handle.id, PROMISE_OWNED) : NULL;
    if (UNLIKELY(!promise))
        return NULL;
    if (UNLIKELY(promise->flags & PROMISE_ALIAS))
        return rota__promise_take_alias(loop, promise);
    promise->flags &= ~(uint32_t)PROMISE_OWNED;
    return promise;
}

static inline bool promise_is_wanted(const struct promise *promise)
{
    return promise->reactions || promise->holds;
}

static inline void promise_queue(rota_loop *loop, struct promise *promise)
{
    promise->flags |= PROMISE_QUEUED;
    queue_push(&loop->microtasks, promise->step, promise);
}

/* Every step begins with this. */
static inline struct promise *promise_begin_step(void *arg)
{
    struct promise *promise = arg;
    promise->flags &= ~(uint32_t)PROMISE_QUEUED;
    return promise;
}

/* Queues the step as if the source had been rejected. */
static inline void promise_deliver_error(rota_loop *loop, struct promise *promise, int error)
{
    promise->value = plain_value(error);
    promise_queue(loop, promise);
}

/* Whether `source` has settled and its outcome can simply move, since only one hold is left. */
static inline bool promise_is_ready(const struct promise *source)
{
    uint32_t flags = source->flags & (PROMISE_SETTLED | PROMISE_CANCELLING);
    return flags == PROMISE_SETTLED && source->holds == 1;
}

static inline bool promise_is_unfollowed(const struct promise *source)
{
    return !(source->flags & PROMISE_SETTLED) && !source->reactions;
}

/* Makes `promise` the reaction of an unfollowed `source`, and gives up one hold on that. */
static inline void promise_follow(struct promise *promise, struct promise *source)
{
    source->holds--;
    source->flags |= PROMISE_HANDLED;
    source->reactions = promise->next = promise->previous = promise;
    promise->source = source;
}

/* Consumes `handle` and waits for it. A bad one counts as a rejection. */
static ALWAYS_INLINE void promise_wait_for(rota_loop *loop, struct promise *promise,
                                           rota_promise handle)
{
    struct promise *source = promise_take(loop, handle);
    if (UNLIKELY(!source)) {
        promise_deliver_error(loop, promise, rota__promise_error(loop, handle));
    } else if (promise_is_ready(source)) {
        promise->value = source->value;
        promise_free(loop, source);
        promise_queue(loop, promise);
    } else if (LIKELY(promise_is_unfollowed(source) && !(promise->flags & PROMISE_CANCELLING))) {
        promise_follow(promise, source);
    } else {
        rota__promise_subscribe(loop, promise, source);
    }
}

/* Settles with its `value`, or adopts the promise that is there. */
static inline void promise_resolve(rota_loop *loop, struct promise *promise)
{
    if (UNLIKELY(promise->value.destroy == rota__value_drop_promise))
        rota__promise_adopt_value(loop, promise);
    else
        rota__promise_settle(loop, promise);
}

static inline void promise_reject(rota_loop *loop, struct promise *promise, int error)
{
    promise->value = plain_value(error);
    rota__promise_settle(loop, promise);
}

#endif
