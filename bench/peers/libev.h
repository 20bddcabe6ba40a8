/* The libev peer's parts. */
#ifndef BENCH_LIBEV_H
#define BENCH_LIBEV_H

#include "bench/peers/secure.h"

#include <ev.h>

/* The thread's loop, which is made at the first call. */
struct ev_loop *libev_loop(void);
/* Makes a watcher wait for `events` instead, which may be none. */
void libev_wait_for(ev_io *watcher, int events);

void libev_proxy(void);
void libev_spliced(void);

#endif
