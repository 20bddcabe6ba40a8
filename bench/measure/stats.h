/* The figures that are measured, and how rounds and samples are boiled down to them. */
#ifndef BENCH_STATS_H
#define BENCH_STATS_H

#include "bench/common/text.h"

enum metric {
    METRIC_THROUGHPUT,
    METRIC_BANDWIDTH,
    METRIC_CPU,
    METRIC_SYSCALLS,
    METRIC_MEMORY,
    METRIC_RESIDENT,
    METRIC_P50,
    METRIC_P90,
    METRIC_P99,
    METRIC_P999,
    METRIC_LONGEST,
    METRIC_EARLY,
    METRIC_SERVER_BUSY,
    METRIC_CLIENT_BUSY,
    METRIC_DISTURBED,
    METRICS
};

struct metric_info {
    const char *key;     /* in JSON */
    const char *heading; /* a heading that starts with "/" or ends with it takes the operation */
    enum unit unit;
    bool more_is_better;
};

extern const struct metric_info metrics[METRICS];

/* A percentile, or the longest wait. */
bool metric_is_latency(enum metric metric);

/* A median, with the range of the rounds less the highest and lowest fifth. NaN: not measured. */
struct figure {
    double median, low, high;
};

/* Ignores NaNs, and reorders `rounds`. */
struct figure figure_of(double *rounds, size_t count);
bool figure_known(struct figure figure);
bool figures_overlap(struct figure a, struct figure b);
/* Half the range, as a percentage of the median. */
double figure_spread(struct figure figure);
/* How many times better `a` is than `b`; NaN if that has no meaning. */
double figure_advantage(enum metric metric, struct figure a, struct figure b);

/* A uniform sample of however many timings are added. Zero is empty. */
enum { SAMPLES_KEPT = 65536 };
struct samples {
    uint64_t seen, negative, random_state;
    int64_t longest; /* of all that were seen */
    double kept[SAMPLES_KEPT];
};

void samples_clear(struct samples *samples);
void samples_add(struct samples *samples, int64_t ns);
/* Sets METRIC_P50 to METRIC_EARLY, unless there are no samples. */
void samples_summarise(struct samples *samples, double values[METRICS]);

#endif
