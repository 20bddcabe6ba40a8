/* Gives a callback operation with one result a promise:
 *
 *     static const struct promised_calls calls = {"a thing", cancel_thing};
 *     struct promise *promise;
 *     rota_thing thing = {0};
 *     int error = rota__promised_new(loop, &calls, &promise);
 *     if (!error)
 *         error = rota_thing_start(loop, rota__promised_status, promise, &thing);
 *     return rota__promised_start(loop, promise, error, thing.id);
 */
#ifndef ROTA_ASYNC_PROMISED_H
#define ROTA_ASYNC_PROMISED_H

#include "async/value.h"

struct promise;

/* The ways in which a pending promise loses its last listener. */
enum unheard {
    UNHEARD_DROPPED = 1 << 0,
    UNHEARD_LOST = 1 << 1, /* what it was combined with has decided the outcome */
    UNHEARD_ANYHOW = UNHEARD_DROPPED | UNHEARD_LOST,
};

struct promised_calls {
    const char *name; /* completes "an async function is awaiting ..." */
    /* Asks the operation to stop. The promise stays pending until rota__promised_finish(), which
     * this may call. If it is NULL, cancelling rejects at once, and the later value is freed. */
    void (*cancel)(rota_loop *loop, struct promise *promise, uint64_t id);
    /* The values of enum unheard for which it is cancelled. Otherwise it runs on. */
    uint8_t withdrawn_if;
    /* It runs async functions, so a timeout waits for it to finish after cancelling it. */
    bool runs_functions;
    /* Its failure is told in another way too, and so is never an unhandled rejection. */
    bool fails_quietly;
};

/* Checks the loop. On failure *promise is NULL. */
int rota__promised_new(rota_loop *loop, const struct promised_calls *calls,
                       struct promise **promise);
/* With an `error`, the operation never began and the promise is rejected. Otherwise it must be
 * finished exactly once, even if cancelled, unless the loop is freed first. */
rota_promise rota__promised_start(rota_loop *loop, struct promise *promise, int error, uint64_t id);
/* Runs none of the program's callbacks: reactions wait for the drain. Safe at any stage of freeing
 * the loop, and before rota__promised_start(). */
void rota__promised_finish(rota_loop *loop, struct promise *promise, rota_value value);
/* A rota_status_fn that finishes `promise`. */
void rota__promised_status(rota_loop *loop, int status, void *promise);
/* A rota_fn that finishes it with 0. */
void rota__promised_done(rota_loop *loop, void *promise);

/* A promise rejected with `error`, for a call that fails before it has one. `loop` may be NULL. */
rota_promise rota__rejected(rota_loop *loop, int error);
/* The same, but it is never an unhandled rejection. */
rota_promise rota__rejected_quietly(rota_loop *loop, int error);

#endif
