#include "bench/common/pattern.h"

#include "bench/common/clock.h"

#include <string.h>

/* A prime, so that a lost or repeated buffer never lines up with the pattern again. */
enum { PERIOD = 16381 };

const char *pattern_at(uint64_t offset)
{
    static char bytes[PERIOD + PATTERN_SPAN];
    static bool filled;
    if (!filled) {
        uint64_t state = 1;
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)(i < PERIOD ? (int)random_below(&state, 256) : bytes[i - PERIOD]);
        filled = true;
    }
    return bytes + offset % PERIOD;
}

bool pattern_matches(uint64_t offset, const char *data, size_t size)
{
    /* Comparing one period at a time keeps the reference in the nearest cache. */
    const char *expected = pattern_at(offset);
    for (size_t at = 0; at < size; at += PERIOD)
        if (memcmp(data + at, expected, size - at < PERIOD ? size - at : PERIOD) != 0)
            return false;
    return true;
}
