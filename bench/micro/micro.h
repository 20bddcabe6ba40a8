/* Microbenchmarks in C. A file registers its own cases; Google Benchmark runs them. */
#ifndef BENCH_MICRO_H
#define BENCH_MICRO_H

#include <rota.h>

enum { MICRO_MAX_ARGS = 8 };

/* One measurement. The case does its work `iterations` times, between micro_start() and
 * micro_stop(); the figure is the time between those, for each item. */
struct micro {
    int64_t iterations;
    int64_t arg;     /* one of the case's `args`, or 0 */
    int64_t items;   /* in an iteration; 1 unless the case changes it */
    rota_loop *loop; /* fresh, for rota's cases; ROTA_BACKEND names its backend */

    /* The frame's. */
    int64_t started_ns;
    double elapsed_ns;
    const char *skipped;
    char failure[160]; /* what a case's own process said as it failed, or empty */
};

struct micro_case {
    /* Cases with the same workload and argument are compared. */
    const char *workload;
    const char *rival;   /* "libuv", "node" and so on; NULL for rota */
    const char *variant; /* tells apart two ways of doing one workload; may be NULL */
    void (*run)(struct micro *run);
    /* In place of `run`: a Node script, by its path in the source tree. It is given the workload
     * and the argument, and prints the nanoseconds that an item took. */
    const char *script;
    /* In place of `run`: a peer, by its path in the build tree. It is given "micro", the workload,
     * the argument and the variant, and prints the figure for an item. */
    const char *peer;
    int64_t args[MICRO_MAX_ARGS]; /* the list ends at 0 */
    int64_t iterations;           /* default: as many as fill the minimum time */
    bool every_backend;           /* default: the best backend only */
    bool own_process;             /* `run` does one iteration, in a fresh process, which may fail */
    bool bytes;                   /* the figure is bytes for each item, and not nanoseconds */
    bool on_request;              /* too large to run unless --benchmark_filter picks it */
};

/* At file scope: MICRO_CASE(.workload = "tick", .run = ticks) */
#define MICRO_CASE(...) MICRO_CASE_NUMBERED(__COUNTER__, __VA_ARGS__)
#define MICRO_CASE_NUMBERED(number, ...) MICRO_CASE_DEFINE(number, __VA_ARGS__)
#define MICRO_CASE_DEFINE(number, ...)                                \
    __attribute__((constructor)) static void micro_add_##number(void) \
    {                                                                 \
        static const struct micro_case definition = {__VA_ARGS__};    \
        micro_add(&definition);                                       \
    }                                                                 \
    struct micro_case

void micro_add(const struct micro_case *definition);

/* These may alternate any number of times. */
void micro_start(struct micro *run);
void micro_stop(struct micro *run);
/* In place of those, for a figure that the case works out itself, such as a median latency. Such a
 * case fixes its `iterations`. */
void micro_set_figure(struct micro *run, double ns_per_item);
/* The case cannot run here, and should return. `reason` is borrowed for ever. */
void micro_skip(struct micro *run, const char *reason);

/* Ends the program unless the condition holds: a figure for work that failed means nothing. */
#define MICRO_CHECK(condition) \
    (__builtin_expect(!!(condition), 1) ? (void)0 : micro_fail(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void micro_fail(const char *condition, const char *file, int line);

int64_t micro_now_ns(void);
/* Sorts the values. There is at least one. */
double micro_median(double *values, size_t count);

#endif
