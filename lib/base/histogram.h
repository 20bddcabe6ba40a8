/* Durations, counted by powers of two of a microsecond. */
#ifndef ROTA_BASE_HISTOGRAM_H
#define ROTA_BASE_HISTOGRAM_H

#include "rota.h"

#include "base/clock.h"
#include "base/compiler.h"

struct histogram {
    int64_t longest;
    uint64_t total; /* wraps, since many streams can wait at once */
    uint64_t counts[ROTA_LAG_BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, int64_t ns)
{
    uint64_t us = (uint64_t)ns / MICROSECOND;
    int bucket = us ? 64 - __builtin_clzll(us) : 0;
    histogram->counts[SMALLER(bucket, ROTA_LAG_BUCKETS - 1)]++;
    histogram->longest = LARGER(histogram->longest, ns);
    histogram->total += (uint64_t)ns;
}

#endif
