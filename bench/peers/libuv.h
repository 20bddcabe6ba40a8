/* The libuv peer's parts. */
#ifndef BENCH_LIBUV_H
#define BENCH_LIBUV_H

#include "bench/peers/secure.h"

#include <uv.h>

/* Ends the program if `result` is an error. */
void libuv_check(int result, const char *what);
void libuv_udp(void);

#endif
