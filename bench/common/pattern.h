/* The endless byte sequence that all traffic is cut from, so that every byte can be checked. */
#ifndef BENCH_PATTERN_H
#define BENCH_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PATTERN_SPAN = 256 * 1024 };

/* The PATTERN_SPAN bytes that start at `offset`. */
const char *pattern_at(uint64_t offset);
bool pattern_matches(uint64_t offset, const char *data, size_t size);

/* Where a connection's traffic starts, so that another's reply does not pass for its own. */
static inline uint64_t pattern_start(size_t connection)
{
    return connection * UINT64_C(7);
}

#endif
