/* What a promise holds, and what a loop's promises share. promise.h says how they work. */
#ifndef ROTA_ASYNC_PROMISE_STATE_H
#define ROTA_ASYNC_PROMISE_STATE_H

#include "async/loan.h"
#include "async/promised.h"
#include "core/callback.h"
#include "core/handle.h"

enum {
    PROMISE_OWNED = 1 << 0, /* the program has a handle to it, not yet consumed */
    PROMISE_SETTLED = 1 << 1,
    PROMISE_QUEUED = 1 << 2,  /* its step is in the microtask queue */
    PROMISE_HANDLED = 1 << 3, /* a rejection will not be reported as unhandled */
    PROMISE_AT_ONCE = 1 << 4, /* it needed no wait, and awaiting it takes no step; see streak.h */

    /* These are for cancel.c. */
    PROMISE_INTERRUPTED = 1 << 5, /* a cancellation has come through it */
    PROMISE_CANCELLING = 1 << 6,  /* that has yet to stop an operation */
    PROMISE_STOPPED = 1 << 7,     /* but an earlier one, or another branch of it, has */
    PROMISE_LISTED = 1 << 8,      /* in a search's list of branches */
    PROMISE_RELAY = 1 << 9,       /* it passes its source's value on, unseen by the program */
    PROMISE_WATCHFUL = 1 << 10,   /* a relay with a handler, which would see a rejection */
    /* This times a value of enum unheard marks a promise that has been searched for that reason. */
    PROMISE_UNHEARD = 1 << 11,

    /* These say which member of the union is in use. */
    PROMISE_ALIAS = 1 << 13,
    PROMISE_RESOLVER = 1 << 14,
    PROMISE_OPERATION = 1 << 15,
    PROMISE_COMBINED = 1 << 16,
    PROMISE_FUNCTION = 1 << 17,
    PROMISE_LENT = 1 << 18,
    PROMISE_ADOPTING = 1 << 19,
    PROMISE_RESTORING = 1 << 20,
    PROMISE_SPARE = 1 << 21,
    PROMISE_UNREPORTED = 1 << 27, /* the list of rejections has one of its holds */

    /* These are for async functions. The first two count no cancellation by its own scopes. */
    FUNCTION_WAS_CANCELLED = 1 << 22,
    FUNCTION_UNTOLD = 1 << 23,    /* no await has said so yet */
    FUNCTION_HELD_BACK = 1 << 24, /* it must not go straight on from its next await; see await.c */
    FUNCTION_LEAVING = 1 << 25,   /* it waits for its scopes to end, and the last queues its step */
    FUNCTION_RETURNED = 1 << 26,  /* of `function`, only `name` is left */
};

/* Up to this many freed promises are kept as spares, each with its slot in the microtask queue.
 * Without spares, a step of promise/chain/1000 in rota-micro takes 16 ns instead of 8. */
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
    struct ring reactions;  /* oldest first */
    struct promise *source; /* NULL unless it is among the reactions of this one */
    union {
        struct ring_node reaction_node;
        struct fifo_node rejection_node;
        struct lifo_node spare_node;
        struct ring_node scope_node; /* among the scopes of its function */
        struct list_node line_node;  /* of a waiter, or of a loan that is going back */
    };
    union {
        rota_fn *step;
        struct own_wait *own_wait; /* of a waiter at a shared channel */
    };
    rota_value value; /* the source's outcome while queued; its own once settled */
    union {
        struct promise *target; /* of an alias, or that is the next to be subscribed to */
        struct call on_cancel;  /* of a resolver */
        struct {
            const struct promised_calls *calls;
            uint64_t id;
            struct list *line; /* that a waiter is in */
            int status;        /* of one that has been served, and has yet to be told */
        } operation;
        struct lender lender;
        struct handler handler;
        rota_value saved; /* the outcome that a finally restores */
        struct {
            struct lifo inputs;
            size_t waiting;
            uint8_t rule;
            bool decided; /* `value` is the outcome, which waits for inputs that were cancelled */
        } combined;
        struct {
            struct promise *combined; /* NULL once that has settled */
            struct lifo_node node;
            struct lifo_node branch_node; /* while PROMISE_LISTED */
            size_t position;
        } input;
        struct {
            rota_timer timer;
            struct promise *partner; /* the work's promise and the trigger's name each other */
            int reason;              /* why the work was stopped; 0 until it is */
        } limit;
        struct {
            struct scope *scope;
            struct list_node node;
        } child;
        struct {
            struct fibre *fibre;
            any_fn *name;       /* the program's function */
            struct ring scopes; /* that it has opened and that have yet to end, oldest first */
        } function;
    };
};

/* A loop's state. */
struct promises {
    struct slab slab;
    struct lifo spares;
    size_t spare_count;
    struct promise *newest; /* or NULL; see promise_newest() */
    struct fibre *running;  /* the async function that may await */
    struct fifo rejections; /* to be reported when the drain ends, unless handled by then */
    struct list returned;   /* loans that have yet to be put back, newest first */
    loop_hook *end_drain;   /* deals with those two, and ends the streak */
    /* The operations of this drain that needed no I/O, and when they began; see streak.h. */
    unsigned streak;
    int64_t streak_began;
    /* A cancellation stops only an operation that waits. So when a function that has been held
     * back goes on with one pending, those operations all wait until the drain has ended. */
    bool operations_must_wait;
    struct lifo late_channels; /* see late_channels.c */
    loop_hook *release_late_channels;
    rota_unhandled_fn *on_unhandled;
    void *unhandled_arg;
};

#endif
