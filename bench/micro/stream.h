/* Streams between two ends in one loop, over Unix sockets. */
#ifndef BENCH_MICRO_STREAM_H
#define BENCH_MICRO_STREAM_H

#include "micro.h"

#define MICRO_WRITE_SIZES 64, 65536

struct micro_pair {
    rota_stream near;
    rota_stream far;
};

/* Both ends are given `arg`. */
struct micro_pair micro_pair_new(rota_loop *loop, const rota_stream_options *near,
                                 const rota_stream_options *far, void *arg);
/* Times writes of `arg` bytes, from when the first is made until the last has been read. The
 * filters may be NULL. */
void micro_transfer(struct micro *run, rota_filter *writer, rota_filter *reader);

#endif
