/* The cores that this process may use. They are ranked from the highest number down, since the
 * lowest tends to take the interrupts. */
#ifndef BENCH_CORES_H
#define BENCH_CORES_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

struct cores {
    size_t first, count; /* by rank */
};

/* Call this first: it notes which cores there are, before any pinning hides some. */
size_t cores_find(void);
/* Keeps the thread, and what it goes on to start, to those of these cores that exist. Returns false
 * if the system cannot do that, or does not let this user. */
bool cores_pin(pthread_t thread, struct cores cores);

#endif
