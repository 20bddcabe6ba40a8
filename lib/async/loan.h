/* What a read or a receive takes is only lent until it reaches the program, in a handler or an
 * async function. If it never does, because its promise is dropped, loses a race or is part of a
 * list that is cancelled, it goes back where it came from.
 *
 * Returned loans are gathered, and put back newest first, so that each ends up in front of those
 * that were taken after it. That happens when the drain ends, or sooner if anything is about to be
 * taken.
 */
#ifndef ROTA_ASYNC_LOAN_H
#define ROTA_ASYNC_LOAN_H

#include "core/loop.h"

struct promise;

/* The lender may be gone by the time that these are called. */
struct lender_calls {
    /* Takes a value back, to be given before any other. Returns false, and leaves the value, if it
     * must be asked again when the drain ends. */
    bool (*put_back)(rota_loop *loop, uint64_t id, rota_value *value);
    /* May be NULL. Follows, once all the returned values are back. */
    void (*offer_again)(rota_loop *loop, uint64_t id);
};

struct lender {
    const struct lender_calls *calls;
    uint64_t id;
};

/* As rota__promised_finish(), for an operation that takes its cancellation at once. */
void rota__promised_lend(rota_loop *loop, struct promise *promise, const rota_value *value,
                         struct lender lender);
/* A lender calls this before it gives anything, or changes how it does. */
void rota__loans_put_back(rota_loop *loop);

#endif
