/* Quantities read from text and written as text, and one-line messages. */
#ifndef BENCH_TEXT_H
#define BENCH_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum unit { UNIT_COUNT, UNIT_BYTES, UNIT_NANOSECONDS, UNIT_PERCENT };

/* One line of valid UTF-8 with no control characters, cut short if it has to be. */
struct line {
    char text[256];
};

__attribute__((format(printf, 1, 2))) struct line line_of(const char *format, ...);
/* Sets `*problem` and returns false. */
#define FAIL(problem, ...) (*(problem) = line_of(__VA_ARGS__), false)

/* Reads a whole number such as "10k", "1.5MiB", "200ms" or "5%", in either letter case. */
bool quantity_parse(const char *text, size_t length, enum unit unit, uint64_t *value);
/* To three significant digits: "4.51 us". */
struct line quantity_rounded(double value, enum unit unit);
/* In the largest unit that loses nothing: "4 KiB", "1200 B". */
struct line quantity_exact(uint64_t value, enum unit unit);

/* Whether `word` is in a list separated by commas or spaces, in either letter case. */
bool list_has(const char *list, const char *word);

#endif
