/* Makes the load on a measured program. The clients use no event library, so they favour none. */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include "bench/common/endpoint.h"
#include "bench/measure/host.h"
#include "bench/measure/load/wire.h"
#include "bench/os/poller.h"

#include <pthread.h>

/* A program that answers nothing for this long has failed. */
enum { STALL_SECONDS = 10 };

struct load {
    const struct scenario *scenario;
    const struct machine *machine;
    const struct host *host;
    struct endpoint endpoint;
    void *state; /* the driver's */
    struct quiet *quiet;
    struct upstream *upstream;
    int64_t round_trip_ns; /* 0 on one machine */
    bool warming_up;

    /* What a run adds to. */
    uint64_t operations, bytes;
    struct samples *samples;
    /* How much of the last run the client spent polling with nothing to do. */
    int64_t spun_ns;
    /* How much of it was only the wait for the last replies to cross the network. */
    int64_t trailing_ns;
    /* Set by a driver if only part of its run is to be timed. */
    struct usage used;
    struct line *problem;
};

struct load_driver {
    bool (*open)(struct load *load);
    /* Starts and ends with nothing in flight, so the server's work is just what was counted. */
    bool (*run)(struct load *load, int64_t duration_ns);
    /* Also called if open failed or never ran. */
    void (*close)(struct load *load);
};

extern const struct load_driver stream_driver, flood_driver, storm_driver, datagram_driver,
    own_driver;

/* Opens connections that make one small request and then stay silent. */
bool streams_add_idle(struct load *load, size_t count);

/* dial.c */

/* Makes a TCP socket send at once, and reset when it is closed. */
bool tcp_prepare(int fd);
/* Gives `*wire` a socket that is connected or connecting, and that resets when closed. */
bool dial(struct load *load, struct wire *wire, size_t index);
/* Fills `wires` with connections that the server has answered on. After a failure, some are closed.
 */
bool dial_all(struct load *load, struct wire *wires, size_t count, size_t first_index);

/* upstream.c: the echo server behind a proxy. */

bool upstream_start(struct load *load, struct line *port);
/* Also if it failed to start, or was never started. */
void upstream_stop(struct load *load);

/* helper.c */
bool helper_start(pthread_t *thread, void *(*run)(void *arg), void *arg, struct line *problem);

/* quiet.c: a client that asks little, on a thread of its own. Its timings go to load->samples. */

bool quiet_open(struct load *load);
/* It sends its first request at once, and its last before `deadline` or quiet_finish(). */
bool quiet_start(struct load *load, int64_t deadline);
/* Waits for the replies that it is owed. Must follow each quiet_start() that succeeds. */
bool quiet_finish(struct load *load);
/* Also if it was never opened. */
void quiet_close(struct load *load);

#endif
