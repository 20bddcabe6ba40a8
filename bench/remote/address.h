/* The address that the user names. */
#ifndef BENCH_ADDRESS_H
#define BENCH_ADDRESS_H

#include "bench/common/endpoint.h"

/* Calls `use` with a new non-blocking TCP socket for each address of "HOST:PORT", until it returns
 * true rather than false with errno set. Returns that socket, or -1 with `*problem` set. */
int address_open(const char *text, bool (*use)(int fd, const struct endpoint *address),
                 struct line *problem);

#endif
