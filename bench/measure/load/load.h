/* Makes the load on a measured program. The clients use no event library, so they favour none. */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include "bench/common/endpoint.h"
#include "bench/measure/child.h"

/* A program that answers nothing for this long has failed. */
enum { STALL_SECONDS = 10 };

struct load {
    const struct scenario *scenario;
    struct child *child;
    struct endpoint endpoint;
    void *state; /* the driver's */

    /* What a run adds to. */
    uint64_t operations, bytes;
    struct samples *samples;
    /* How much of the last run the client spent polling with nothing to do. */
    int64_t spun_ns;
    struct line *problem;
};

struct load_driver {
    bool (*open)(struct load *load);
    /* Starts and ends with nothing in flight, so the server's work is just what was counted. */
    bool (*run)(struct load *load, int64_t duration_ns);
    /* Also called if open failed or never ran. */
    void (*close)(struct load *load);
};

extern const struct load_driver stream_driver, datagram_driver, own_driver;

/* Opens connections that make one small request and then stay silent. */
bool streams_add_idle(struct load *load, size_t count);

/* dial.c */

/* A non-blocking socket that is connected or connecting, and that resets when closed; or -1. */
int dial(struct load *load, size_t index);
/* Fills `fds` with connections that the server has answered on; after a failure, some are -1. */
bool dial_all(struct load *load, int *fds, size_t count, size_t first_index);

#endif
