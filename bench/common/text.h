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
/* The separator is left out of an empty line. */
void line_append(struct line *line, const char *separator, const char *text);
/* Sets `*problem` and returns false. */
#define FAIL(problem, ...) (*(problem) = line_of(__VA_ARGS__), false)

/* Reads a whole number such as "10k", "1.5MiB", "200ms" or "5%", in either letter case. */
bool quantity_parse(const char *text, size_t length, enum unit unit, uint64_t *value);
/* To three significant digits: "4.51 us". */
struct line quantity_rounded(double value, enum unit unit);
/* In the largest unit that loses nothing: "4 KiB", "1200 B". */
struct line quantity_exact(uint64_t value, enum unit unit);

#define LIST_SEPARATORS ", "

/* Takes the first word off a list. Returns false if it has none. */
bool list_next(const char **list, struct line *word);
/* In either letter case. */
bool list_has(const char *list, const char *word);

#endif
