/* What the kernel tells of this machine. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include "bench/session.h"

#include <sched.h>

/* Call this first: it also notes which cores may be used. */
struct machine machine_describe(void);
/* Raises this process's limit, which servers inherit. */
bool machine_allow_descriptors(uint64_t count, struct line *problem);
/* Up to `count` of the usable cores, after leaving out `skip` of them. */
cpu_set_t machine_cores(size_t skip, size_t count);

#endif
