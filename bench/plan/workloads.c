#include "bench/plan/workloads.h"

#include <strings.h>

#define COST (METRIC_BIT(METRIC_THROUGHPUT) | METRIC_BIT(METRIC_CPU) | METRIC_BIT(METRIC_SYSCALLS))
#define SERVED (COST | METRIC_BIT(METRIC_SERVER_BUSY))
#define MIDDLE_AND_TAIL (METRIC_BIT(METRIC_P50) | METRIC_BIT(METRIC_P99))
#define PERCENTILES (MIDDLE_AND_TAIL | METRIC_BIT(METRIC_P90) | METRIC_BIT(METRIC_P999))
#define PACED (METRIC_BIT(METRIC_THROUGHPUT) | METRIC_BIT(METRIC_CPU) | PERCENTILES)
#define WAITS (MIDDLE_AND_TAIL | METRIC_BIT(METRIC_LONGEST))
#define BESIDE                                                                                 \
    (METRIC_BIT(METRIC_THROUGHPUT) | METRIC_BIT(METRIC_CPU) | METRIC_BIT(METRIC_SERVER_BUSY) | \
     WAITS)
#define FOOTPRINT (METRIC_BIT(METRIC_MEMORY) | METRIC_BIT(METRIC_RESIDENT))

#define STREAMS(connections, size, depth, cores)                                      \
    [AXIS_CONNECTIONS] = (connections), [AXIS_SIZE] = (size), [AXIS_DEPTH] = (depth), \
    [AXIS_TRANSPORT] = "tcp", [AXIS_CORES] = (cores)
/* The quiet client needs the times of arrival that only TCP gives. */
#define NOISE(connections, size, depth)                                               \
    [AXIS_CONNECTIONS] = (connections), [AXIS_SIZE] = (size), [AXIS_DEPTH] = (depth), \
    [AXIS_CORES] = "2"
#define WORK_AND_BURST [AXIS_WORK] = "", [AXIS_BURST] = ""

// clang-format off
const struct workload workloads[WORKLOADS] = {
    {"echo", "each connection sends a request and waits for its echo",
     "echo", "request", TRAFFIC_REQUESTS, METRIC_CPU, SERVED | MIDDLE_AND_TAIL,
     {STREAMS("64", "64", "", "1"), [AXIS_RATE] = "", [AXIS_THREADS] = "", WORK_AND_BURST}},
    {"mixed", "echo, with small and large messages on one loop",
     "echo", "request", TRAFFIC_REQUESTS, METRIC_CPU, SERVED | METRIC_BIT(METRIC_BANDWIDTH),
     {STREAMS("64", "64+1k+16k+256k", "", "1"), [AXIS_THREADS] = ""}},
    {"pipeline", "requests arrive in batches; the server makes a write call for each reply",
     "pipeline", "request", TRAFFIC_REQUESTS, METRIC_CPU, SERVED,
     {STREAMS("64", "64", "16", "1"), [AXIS_THREADS] = "", [AXIS_WORK] = ""}},
    {"await", "a straight-line server awaits each frame, and then writes it back",
     "await", "request", TRAFFIC_REQUESTS, METRIC_CPU, SERVED,
     {STREAMS("64", "64", "1,12,200", "1"), [AXIS_WORK] = ""}, TRAIT_FRAMED | TRAIT_ON_REQUEST},
    {"bulk", "a few connections stream without pause, and it is all echoed",
     "echo", "message", TRAFFIC_STREAM, METRIC_CPU, SERVED | METRIC_BIT(METRIC_BANDWIDTH),
     {STREAMS("4", "256k", "4", "1"), [AXIS_THREADS] = ""}},
    {"fanout", "what one connection sends goes to all; each delivery counts",
     "fanout", "message", TRAFFIC_FANOUT, METRIC_CPU, SERVED,
     {STREAMS("256", "64", "", "1")}},
    {"churn", "connect, echo once, reset",
     "echo", "connection", TRAFFIC_CHURN, METRIC_CPU, SERVED,
     {STREAMS("16", "64", NULL, "1"), [AXIS_THREADS] = ""}},
    {"idle", "echo on a few connections while many stay silent",
     "echo", "request", TRAFFIC_REQUESTS, METRIC_MEMORY, COST | FOOTPRINT,
     {STREAMS("16", "64", "", "1"), [AXIS_IDLE] = "10k"}},
    {"latency", "echo at a fixed rate, timed from when each request was due",
     "echo", "request", TRAFFIC_REQUESTS, METRIC_P50, PACED,
     {STREAMS("64", "64", "", "2"), [AXIS_RATE] = "10k", [AXIS_THREADS] = "", WORK_AND_BURST}},
    {"load", "latency as the rate rises to what the fastest server can take",
     "echo", "request", TRAFFIC_REQUESTS, METRIC_P50, PACED,
     {STREAMS("64", "64", "", "2"), [AXIS_LOAD] = "25,50,75,100", [AXIS_THREADS] = "",
      WORK_AND_BURST}},
    {"bursts", "requests that take work arrive several at a time, at a fixed rate",
     "echo", "request", TRAFFIC_REQUESTS, METRIC_P50, PACED | METRIC_BIT(METRIC_SERVER_BUSY),
     {STREAMS("64", "64", "", "2"), [AXIS_BURST] = "24", [AXIS_WORK] = "50us", [AXIS_RATE] = "",
      [AXIS_THREADS] = ""}},
    {"neighbours", "a quiet client's latency while others flood the server with requests",
     "pipeline", "request", TRAFFIC_STREAM, METRIC_P50, BESIDE,
     {NOISE("40", "64", "300"), [AXIS_WORK] = "3us"}, TRAIT_QUIET, "8"},
    {"beside-bulk", "a quiet client's latency while a few others stream without pause",
     "echo", "message", TRAFFIC_STREAM, METRIC_P50, BESIDE | METRIC_BIT(METRIC_BANDWIDTH),
     {NOISE("4", "256k", "4")}, TRAIT_QUIET | TRAIT_ON_REQUEST},
    {"accepts", "a quiet client's longest wait while thousands connect at once",
     "echo", "connection", TRAFFIC_STORM, METRIC_LONGEST, BESIDE,
     {NOISE("5k", "64", NULL), [AXIS_WORK] = ""}, TRAIT_QUIET | TRAIT_ON_REQUEST, "1k"},
    {"tls", "echo over TLS, on connections that are already established",
     "tls", "request", TRAFFIC_REQUESTS, METRIC_CPU, SERVED | MIDDLE_AND_TAIL,
     {STREAMS("64", "64", "", "1"), [AXIS_RATE] = "", [AXIS_THREADS] = "", WORK_AND_BURST},
     TRAIT_TLS | TRAIT_ON_REQUEST, "16"},
    {"handshakes", "a quiet TLS client's longest wait while hundreds begin handshakes at once",
     "tls", "handshake", TRAFFIC_STORM, METRIC_LONGEST, BESIDE,
     {NOISE("700", "64", NULL)}, TRAIT_QUIET | TRAIT_TLS | TRAIT_ON_REQUEST, "100"},
    {"proxy", "echo through a proxy; only the proxy is measured",
     "proxy", "request", TRAFFIC_REQUESTS, METRIC_CPU, SERVED | METRIC_BIT(METRIC_BANDWIDTH),
     {[AXIS_CONNECTIONS] = "16", [AXIS_SIZE] = "100,20k,200k,900k", [AXIS_DEPTH] = "",
      [AXIS_CORES] = "1"}, TRAIT_PROXIED | TRAIT_ON_REQUEST},
    {"watchers", "echo by a program that owns its sockets, and has the loop watch them",
     "watch", "request", TRAFFIC_REQUESTS, METRIC_CPU, SERVED,
     {STREAMS("20,500", "64", "", "1")}, 0, "20"},
    {"udp", "bursts of datagrams, each received and sent back",
     "udp", "datagram", TRAFFIC_DATAGRAMS, METRIC_CPU, SERVED,
     {[AXIS_CONNECTIONS] = "", [AXIS_SIZE] = "1200", [AXIS_DEPTH] = "32", [AXIS_CORES] = "1"}},
    {"timers", "each timer is started, restarted, cancelled, started again and fired",
     "timers", "timer", TRAFFIC_OWN, METRIC_CPU, METRIC_BIT(METRIC_CPU),
     {[AXIS_TIMERS] = "100k"}},
    {"lateness", "how late a timer of 1 to 2 ms fires on an idle loop",
     "lateness", "timer", TRAFFIC_OWN, METRIC_P50, PERCENTILES | METRIC_BIT(METRIC_EARLY),
     {0}},
    {"posts", "another thread posts to the loop as fast as it can",
     "posts", "post", TRAFFIC_OWN, METRIC_THROUGHPUT, COST,
     {[AXIS_CORES] = "2"}},
    {"files", "reads at random offsets of a cached file",
     "files", "read", TRAFFIC_OWN, METRIC_THROUGHPUT, COST | METRIC_BIT(METRIC_BANDWIDTH),
     {[AXIS_SIZE] = "4k", [AXIS_DEPTH] = "16", [AXIS_CORES] = "2"}},
};
// clang-format on

const struct workload *workload_find(const char *name)
{
    if (strcasecmp(name, "neighbors") == 0)
        name = "neighbours";
    for (size_t i = 0; i < WORKLOADS; i++)
        if (strcasecmp(workloads[i].name, name) == 0)
            return &workloads[i];
    return NULL;
}

bool workload_can_be_remote(const struct workload *workload, struct line *problem)
{
    if (workload->traffic == TRAFFIC_OWN)
        return FAIL(problem, "%s cannot be remote: it uses no network", workload->name);
    return !(workload->traits & TRAIT_PROXIED) ||
           FAIL(problem, "%s cannot be remote: the serving host makes no connections",
                workload->name);
}
