/* Gives a callback operation with one result a promise:
 *
 *     struct promise *promise;
 *     rota_thing thing = {0};
 *     int error = rota__promised_new(loop, &promise);
 *     if (!error)
 *         error = rota_thing_start(loop, rota__promised_status, promise, &thing);
 *     return rota__promised_start(loop, promise, error, cancel_thing, thing.id);
 */
#ifndef ROTA_ASYNC_PROMISED_H
#define ROTA_ASYNC_PROMISED_H

#include "core/loop.h"

struct promise;

/* Asks the operation to stop. The promise stays pending until rota__promised_finish(), which this
 * function may call. */
typedef void promised_cancel_fn(rota_loop *loop, struct promise *promise, uint64_t id);

/* Checks the loop. On failure *promise is NULL. */
int rota__promised_new(rota_loop *loop, struct promise **promise);
/* With an `error`, the operation never began and the promise is rejected. Otherwise it must be
 * finished exactly once, even if cancelled, unless the loop is freed first. Without `cancel`,
 * cancelling rejects at once, and the value that comes later is freed. */
rota_promise rota__promised_start(rota_loop *loop, struct promise *promise, int error,
                                  promised_cancel_fn *cancel, uint64_t id);
/* Runs none of the program's callbacks: reactions wait for the drain. Safe at any stage of freeing
 * the loop, and before rota__promised_start(). */
void rota__promised_finish(rota_loop *loop, struct promise *promise, rota_value value);
/* A rota_status_fn that finishes `promise`. */
void rota__promised_status(rota_loop *loop, int status, void *promise);
/* A rota_fn that finishes it with 0. */
void rota__promised_done(rota_loop *loop, void *promise);

/* False once the outcome would reach nobody, as when the promise has lost a race. */
bool rota__promised_is_wanted(const struct promise *promise);

/* A promise rejected with `error`, for a call that fails before it has one. `loop` may be NULL. */
rota_promise rota__rejected(rota_loop *loop, int error);

/* Owns `block`, which came from loop_alloc(). Its result is `size`. */
rota_value rota__value_block(rota_loop *loop, void *block, size_t size);
/* The same for a copy of `data`, followed by a NUL that is not counted; or -ENOMEM. */
rota_value rota__value_copy(rota_loop *loop, const void *data, size_t size);

#endif
