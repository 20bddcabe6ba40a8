/* Async functions in C++, for exception_test.c. Each throws the int that `arg` points to. */
#ifndef TESTS_ASYNC_THROWING_H
#define TESTS_ASYNC_THROWING_H

#include <rota.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Awaits in its handler, and returns the number that it then rethrows. */
rota_async_fn await_in_handler;
/* The same, but it waits for a timer. */
rota_async_fn sleep_in_handler;
/* Awaits in a destructor, and returns how many exceptions were uncaught after that. */
rota_async_fn await_while_unwinding;
/* Throws nothing. Returns how often it saw an exception around its awaits. */
rota_async_fn count_exceptions_seen;

/* Calls `body` in a handler for `number`, and returns the number that it then rethrows. */
int call_in_handler(int number, void (*body)(void));
int thread_has_exception(void);

#ifdef __cplusplus
}
#endif

#endif
