/* The machine where the measured program runs: this one, or another that serves. It runs one
 * program at a time. */
#ifndef BENCH_HOST_H
#define BENCH_HOST_H

#include "bench/measure/channel.h"
#include "bench/session.h"

/* In nanoseconds, since the program started. */
struct times {
    int64_t cpu;    /* user and system time of all its threads */
    int64_t waited; /* for a core, by its first thread; 0 if the kernel does not say */
};

struct host {
    /* Sets `present`, and either `version` and `jobs`, or `unavailable`. */
    void (*describe)(struct contender *contender);
    /* Returns once the program is ready at `*endpoint`. `upstream` is the port behind a proxy, or
     * NULL. After a failure, nothing is running. */
    bool (*start)(const struct session *session, const struct scenario *scenario,
                  const struct contender *contender, const char *upstream,
                  struct endpoint *endpoint, struct line *problem);

    /* The rest need a program that has been started. */

    struct times (*times)(void);
    /* NaN if it cannot be read. */
    double (*private_bytes)(void);
    /* Returns once it has nothing to do, or after a few seconds. */
    void (*await_idle)(void);
    /* Returns once it has stopped running, or has ended. */
    void (*pause)(void);
    void (*resume)(void);
    bool (*start_counting)(struct line *problem);
    /* Returns how many system calls it has made since start_counting(). */
    uint64_t (*stop_counting)(void);
    /* Kills it. Returns how it ended if it had ended already, and otherwise an empty line. */
    struct line (*stop)(void);
};

/* local.c */

extern const struct host local_host;
/* The standard input and output of the program that local_host runs. */
struct channel *local_channel(void);

/* usage.c */

/* What this process and the measured one have used, in nanoseconds. */
struct usage {
    int64_t wall;
    int64_t server, client; /* user and system time of all their threads */
    int64_t helpers;        /* the part of the client's that its other threads took */
    int64_t waited; /* for a core, by the first thread of each; 0 if the kernel does not say */
};

struct usage usage_now(const struct host *host);
/* Adds what has been used since `start` to `*total`. */
void usage_add_since(struct usage *total, const struct usage *start, const struct host *host);

#endif
