/* The command line. Parsing it allocates nothing, prints nothing and never exits. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "bench/common/clock.h"
#include "bench/plan/workloads.h"

enum command { COMMAND_RUN, COMMAND_SERVE, COMMAND_COMPARE, COMMAND_HELP, COMMAND_VERSION };
enum { MAX_SERVERS = 8, MAX_ROUNDS = 100 };
#define LONGEST_ROUND (3600 * SECOND)
#define LONGEST_SPIN SECOND

/* Strings point into the arguments. A number that was not given is 0, unless it has a default. */
struct options {
    enum command command;

    bool chosen[WORKLOADS];
    struct sweep sweeps[AXES];

    const char *backends; /* lists for list_has(); NULL means all */
    const char *only;
    const char *servers[MAX_SERVERS];
    size_t server_count;
    const char *peers;
    uint64_t spin_ns;

    bool quick;
    uint64_t duration_ns, warmup_ns, rounds, seed;
    const char *json, *html, *svg; /* paths, or "-" for standard output */

    const char *address; /* where to serve, or where the server is; NULL for a run on one machine */
    uint64_t timeout_ns;

    const char *compared[2];
    uint64_t threshold_percent;
};

/* `arguments` leaves out the program's name. On failure `*problem` names the bad option. */
bool options_parse(struct options *options, size_t count, const char *const *arguments,
                   struct line *problem);

#endif
