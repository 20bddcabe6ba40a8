/* The table of workloads. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "bench/measure/stats.h"
#include "bench/plan/axes.h"

/* How the load is made. */
enum traffic {
    TRAFFIC_REQUESTS, /* send `depth` requests, wait for their replies */
    TRAFFIC_STREAM,   /* keep `depth` messages in flight */
    TRAFFIC_CHURN,    /* a new connection for each request */
    TRAFFIC_FANOUT,   /* one connection sends, all receive */
    TRAFFIC_STORM,    /* every connection arrives at once, and makes one request */
    TRAFFIC_DATAGRAMS,
    TRAFFIC_OWN /* the measured program makes its own */
};

enum trait {
    TRAIT_QUIET = 1 << 0, /* the latency is a quiet client's, beside the traffic */
    TRAIT_TLS = 1 << 1,
    TRAIT_PROXIED = 1 << 2,    /* the measured program relays to an echo server */
    TRAIT_ON_REQUEST = 1 << 3, /* too slow to run unless it is named */
    TRAIT_FRAMED = 1 << 4      /* the server answers only whole requests */
};

#define METRIC_BIT(metric) (1U << (metric))

struct workload {
    const char *name;
    const char *summary;
    const char *job;       /* see common/job.h */
    const char *operation; /* what is counted */
    enum traffic traffic;
    enum metric headline; /* what contenders are ranked by */
    unsigned shown;       /* METRIC_BITs for tables */
    /* As on the command line. NULL: the axis does not apply. "": it applies if it is given. */
    const char *defaults[AXES];
    unsigned traits;
    const char *quick_connections; /* the default under --quick, or NULL for the same */
};

enum { WORKLOADS = 23 };
extern const struct workload workloads[WORKLOADS];

/* NULL if there is none. */
const struct workload *workload_find(const char *name);
/* Whether its client and its server can be on different hosts. */
bool workload_can_be_remote(const struct workload *workload, struct line *problem);

#endif
