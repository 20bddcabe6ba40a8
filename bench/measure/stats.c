#include "bench/measure/stats.h"

#include "bench/common/clock.h"

#include <math.h>
#include <stdlib.h>

const struct metric_info metrics[METRICS] = {
    [METRIC_THROUGHPUT] = {"per_second", "/s", UNIT_COUNT, true},
    [METRIC_BANDWIDTH] = {"bytes_per_second", "bytes/s", UNIT_BYTES, true},
    [METRIC_CPU] = {"cpu_ns", "CPU/", UNIT_NANOSECONDS, false},
    [METRIC_SYSCALLS] = {"system_calls", "syscalls", UNIT_COUNT, false},
    [METRIC_MEMORY] = {"bytes_per_connection", "memory/connection", UNIT_BYTES, false},
    [METRIC_RESIDENT] = {"idle_loop_bytes", "idle loop", UNIT_BYTES, false},
    [METRIC_P50] = {"p50_ns", "p50", UNIT_NANOSECONDS, false},
    [METRIC_P90] = {"p90_ns", "p90", UNIT_NANOSECONDS, false},
    [METRIC_P99] = {"p99_ns", "p99", UNIT_NANOSECONDS, false},
    [METRIC_P999] = {"p99_9_ns", "p99.9", UNIT_NANOSECONDS, false},
    [METRIC_LONGEST] = {"longest_ns", "longest", UNIT_NANOSECONDS, false},
    [METRIC_EARLY] = {"early_percent", "early", UNIT_PERCENT, false},
    [METRIC_SERVER_BUSY] = {"server_busy_percent", "busy", UNIT_PERCENT, false},
    [METRIC_CLIENT_BUSY] = {"client_busy_percent", "client", UNIT_PERCENT, false},
    [METRIC_DISTURBED] = {"disturbed_percent", "disturbed", UNIT_PERCENT, false},
};

bool metric_is_latency(enum metric metric)
{
    return metric >= METRIC_P50 && metric <= METRIC_LONGEST;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a;
    double y = *(const double *)b;
    return (x > y) - (x < y);
}

static double quantile(const double *sorted, size_t count, double fraction)
{
    double rank = fraction * (double)(count - 1);
    double below = sorted[(size_t)rank];
    return below + (sorted[(size_t)ceil(rank)] - below) * (rank - floor(rank));
}

struct figure figure_of(double *rounds, size_t count)
{
    size_t known = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(rounds[i]))
            rounds[known++] = rounds[i];
    if (!known)
        return (struct figure){NAN, NAN, NAN};
    qsort(rounds, known, sizeof *rounds, ascending);
    size_t trim = known / 5;
    return (struct figure){quantile(rounds, known, 0.5), rounds[trim], rounds[known - 1 - trim]};
}

bool figure_known(struct figure figure)
{
    return !isnan(figure.median);
}

bool figures_overlap(struct figure a, struct figure b)
{
    return a.low <= b.high && b.low <= a.high;
}

double figure_spread(struct figure figure)
{
    return figure.median == 0 ? 0 : 50 * (figure.high - figure.low) / fabs(figure.median);
}

double figure_advantage(enum metric metric, struct figure a, struct figure b)
{
    if (!(a.median > 0 && b.median > 0))
        return NAN;
    return metrics[metric].more_is_better ? a.median / b.median : b.median / a.median;
}

void samples_clear(struct samples *samples)
{
    samples->seen = 0;
    samples->negative = 0;
}

void samples_add(struct samples *samples, int64_t ns)
{
    uint64_t slot = samples->seen++;
    samples->negative += ns < 0;
    if (slot == 0 || ns > samples->longest)
        samples->longest = ns;
    if (slot >= SAMPLES_KEPT)
        slot =
            random_below(&samples->random_state, slot < UINT32_MAX ? (uint32_t)slot : UINT32_MAX);
    if (slot < SAMPLES_KEPT)
        samples->kept[slot] = (double)ns;
}

void samples_summarise(struct samples *samples, double values[METRICS])
{
    size_t count = samples->seen < SAMPLES_KEPT ? (size_t)samples->seen : SAMPLES_KEPT;
    if (!count)
        return;
    qsort(samples->kept, count, sizeof *samples->kept, ascending);
    values[METRIC_P50] = quantile(samples->kept, count, 0.5);
    values[METRIC_P90] = quantile(samples->kept, count, 0.9);
    values[METRIC_P99] = quantile(samples->kept, count, 0.99);
    values[METRIC_P999] = quantile(samples->kept, count, 0.999);
    values[METRIC_LONGEST] = (double)samples->longest;
    values[METRIC_EARLY] = 100 * (double)samples->negative / (double)samples->seen;
}
