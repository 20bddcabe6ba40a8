/* What the kernel tells of this machine. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include "bench/session.h"

/* Call this first: it also notes which cores may be used. */
struct machine machine_describe(void);
/* Raises this process's limit, which servers inherit. */
bool machine_allow_descriptors(uint64_t count, struct line *problem);

#endif
