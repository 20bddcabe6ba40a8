/* One run of the tool: who is measured, in which scenarios, and what came of it. */
#ifndef BENCH_SESSION_H
#define BENCH_SESSION_H

#include "bench/common/endpoint.h"
#include "bench/options.h"

#include <limits.h>

enum kind {
    KIND_ROTA,
    KIND_SERVER, /* given with --server */
    KIND_PEER,
    KIND_LIMIT /* a program with no library */
};

struct contender {
    struct line name; /* "rota/epoll", "libuv" */
    enum kind kind;
    char program[PATH_MAX];
    const char *backend; /* for ROTA_BACKEND, or NULL */
    const char *job;     /* what it does in place of the scenario's job, or NULL */
    int64_t spin_ns;
    int64_t least_warmup_ns;
    uint64_t largest_batch; /* the most bytes in flight on a connection that it suits; 0 for any */
    bool present;           /* whether the host has it, or should have */
    struct line version;
    struct line jobs;
    struct line unavailable; /* why, or empty */
};

struct result {
    const struct contender *contender;
    struct line failure; /* empty if it ran */
    struct figure figures[METRICS];
};

enum { MAX_CONTENDERS = 64 };

/* A workload with one value for each of its settings. */
struct scenario {
    const struct workload *workload;
    struct setting settings[AXES];
    struct line title;
    struct line skipped; /* why, or empty */
    uint32_t rate;       /* offered requests a second; 0 for as many as are answered */
    bool remote;         /* the client and the server are on different hosts */
    struct result *results;
    size_t result_count;
};

struct machine {
    struct line kernel, cpu;
    int cores;
    bool unpinned; /* a process cannot be kept to some of them */
    uint64_t memory_bytes;
    uint64_t datagram_room; /* how many bytes a UDP socket can be sure to hold */
    uint32_t backlog;       /* how many connections can wait to be accepted */
    double syscall_ns;      /* an empty system call, which bounds what batching them can save */
};

/* The client's side of a run across a network. */
struct remote {
    struct line address; /* the server's, as the user wrote it; empty in a run on one machine */
    struct machine client;
    int64_t round_trip_ns;
};

struct session {
    const struct host *host;
    struct machine machine;  /* the host's */
    struct endpoint address; /* the host's, where servers listen on ports of their own */
    struct remote remote;
    int64_t duration_ns, warmup_ns;
    size_t rounds;
    uint64_t seed;
    struct line syscalls_unavailable; /* why, or empty */
    struct contender contenders[MAX_CONTENDERS];
    size_t contender_count;
    struct scenario *scenarios;
    size_t scenario_count;
};

/* plan/scenario.c */

/* The axis's value, or `otherwise` if it does not apply. */
uint32_t scenario_get(const struct scenario *scenario, enum axis axis, uint32_t otherwise);
/* The most requests in flight on a connection: by default, its share of a burst. */
uint32_t scenario_depth(const struct scenario *scenario);
/* The workload's job, except that requests which take work are answered one by one. */
const char *scenario_job(const struct scenario *scenario);
bool scenario_has(const struct scenario *scenario, enum trait trait);
/* Whether the client and the server run at once, rather than share a core. */
bool scenario_is_apart(const struct scenario *scenario);
/* Names the workload and every setting but `omitted`, which may be AXES. */
struct line scenario_title(const struct scenario *scenario, enum axis omitted);
bool scenarios_match_but_for(const struct scenario *a, const struct scenario *b, enum axis ignored);

/* plan/contenders.c: finds the programs, and asks each whether it works on the host. */

/* Checks the options that choose them, before anything is started. */
bool contenders_check_names(const struct options *options, struct line *problem);
bool contenders_find(struct session *session, const struct options *options, struct line *problem);
/* Lists every backend and peer, present or not, for a client to choose from. */
bool contenders_find_all(struct session *session, const char *peers, struct line *problem);
/* Whether it is rota on one backend, and not a variant of that. */
bool contender_is_backend(const struct contender *contender);
int64_t contender_warmup_ns(const struct session *session, const struct contender *contender);
bool contender_enters(const struct contender *contender, const struct scenario *scenario);

/* plan/plan.c: makes the scenarios and shares out the time. */
bool plan_make(struct session *session, const struct options *options, struct line *problem);
/* Prepares for a scenario that a client has planned, if this machine would have planned it too. */
bool plan_admit(const struct session *session, struct scenario *scenario,
                const struct contender *contender, struct line *problem);
void plan_free(struct session *session);

/* measure/rounds.c: fills in one scenario's results. */
void measure_scenario(struct session *session, struct scenario *scenario);

/* measure/trial.c: one round of one contender, in a fresh process. Sets what it measures in
 * `values`, and the rest to NaN. */
bool trial_run(struct session *session, const struct scenario *scenario,
               const struct contender *contender, bool count_syscalls, double values[METRICS],
               struct line *problem);

#endif
