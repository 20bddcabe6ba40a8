/* Async functions, as the rest of the library sees them. */
#ifndef ROTA_ASYNC_FUNCTION_H
#define ROTA_ASYNC_FUNCTION_H

#include "core/callback.h"

struct listing;
struct promise;

/* As rota_async_start(), where `fn` wraps the program's function `name`. Whatever must follow that
 * goes in the destructor of the value that `fn` returns, which runs once the function's scopes have
 * ended: until then, their children may be using the stack. With `quietly`, the failure of a scope
 * that was not joined is no unhandled rejection. */
int rota__function_start(rota_loop *loop, rota_async_fn *fn, void *arg, any_fn *name, bool quietly);
/* The same, with `reaction` to hear of the outcome, or of a failure to start. */
int rota__function_start_child(rota_loop *loop, rota_async_fn *fn, void *arg,
                               struct promise *reaction);
/* For the `close` of a part that is newer than that of promises. Ends every wait, except those for
 * other functions, and drains. */
void rota__promises_abort(rota_loop *loop);
/* If the loop is being freed, suspends the running function until the promise has settled; see
 * outlast.c. */
void rota__function_outlast(rota_promise handle);
/* The promise kind's `list`. */
void rota__list_functions(rota_loop *loop, void *state, struct listing *listing);

#endif
