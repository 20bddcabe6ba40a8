#include "bench/common/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { SCALES = 4 };

static const struct scale {
    uint64_t factor;
    const char *printed;
    const char *spellings;
} scales[][SCALES] = {
    [UNIT_COUNT] = {{1, "", ""}, {1000, "k", "k"}, {1000000, "M", "m"}, {1000000000, "G", "g"}},
    [UNIT_BYTES] = {{1, " B", "b"},
                    {1 << 10, " KiB", "k kb kib"},
                    {1 << 20, " MiB", "m mb mib"},
                    {1 << 30, " GiB", "g gb gib"}},
    [UNIT_NANOSECONDS] = {{1, " ns", "ns nsec"},
                          {1000, " us", "us µs μs usec"},
                          {1000000, " ms", "ms msec"},
                          {1000000000, " s", "s sec"}},
    [UNIT_PERCENT] = {{1, "%", "%"}},
};

/* The length of the printable UTF-8 character at `text`, or 0 if there is none. */
static size_t printable_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {0, 0x20, 0xa0, 0x800, 0x10000};
    if (text[0] < 0x80)
        return text[0] >= 0x20 && text[0] != 0x7f;
    if (text[0] < 0xc0 || text[0] > 0xf4)
        return 0;
    size_t length = 2 + (size_t)(text[0] >= 0xe0) + (size_t)(text[0] >= 0xf0);
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

struct line line_of(const char *format, ...)
{
    struct line line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    for (char *at = line.text; *at;) {
        size_t length = printable_length((unsigned char *)at);
        if (length)
            at += length;
        else
            *at++ = '?';
    }
    return line;
}

void line_append(struct line *line, const char *separator, const char *text)
{
    *line = line_of("%s%s%s", line->text, *line->text ? separator : "", text);
}

bool list_next(const char **list, struct line *word)
{
    *list += strspn(*list, LIST_SEPARATORS);
    size_t length = strcspn(*list, LIST_SEPARATORS);
    *word = line_of("%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

bool list_has(const char *list, const char *word)
{
    for (struct line next; list_next(&list, &next);)
        if (strcasecmp(next.text, word) == 0)
            return true;
    return false;
}

/* 0 if the suffix means nothing. A bare duration is in seconds. */
static uint64_t factor_of(const char *suffix, size_t length, enum unit unit)
{
    if (length == 0)
        return unit == UNIT_NANOSECONDS ? scales[unit][SCALES - 1].factor : 1;
    for (size_t i = 0; i < SCALES && scales[unit][i].factor; i++)
        if (list_has(scales[unit][i].spellings, line_of("%.*s", (int)length, suffix).text))
            return scales[unit][i].factor;
    return 0;
}

bool quantity_parse(const char *text, size_t length, enum unit unit, uint64_t *value)
{
    enum { MAX_DIGITS = 18 };
    uint64_t mantissa = 0;
    uint64_t divisor = 1;
    size_t digits = 0;
    size_t at = 0;
    for (bool fraction = false; at < length && digits < MAX_DIGITS; at++) {
        if (text[at] == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (!isdigit((unsigned char)text[at]))
            break;
        mantissa = mantissa * 10 + (uint64_t)(text[at] - '0');
        divisor *= fraction ? 10 : 1;
        digits++;
    }
    while (at < length && text[at] == ' ')
        at++;
    uint64_t factor = factor_of(text + at, length - at, unit);
    if (!digits || !factor || mantissa > UINT64_MAX / factor || mantissa * factor % divisor)
        return false;
    *value = mantissa * factor / divisor;
    return true;
}

struct line quantity_rounded(double value, enum unit unit)
{
    const struct scale *scale = scales[unit];
    while (scale < &scales[unit][SCALES - 1] && scale[1].factor &&
           fabs(value) >= 0.9995 * (double)scale[1].factor)
        scale++;
    value /= (double)scale->factor;
    int decimals = (fabs(value) < 99.95) + (fabs(value) < 9.995) + (fabs(value) < 0.1);
    if (unit == UNIT_PERCENT || value == 0 || (unit == UNIT_BYTES && scale->factor == 1))
        decimals = 0;
    return line_of("%.*f%s", decimals, value, scale->printed);
}

struct line quantity_exact(uint64_t value, enum unit unit)
{
    const struct scale *scale = scales[unit];
    while (value && scale < &scales[unit][SCALES - 1] && scale[1].factor &&
           value % scale[1].factor == 0)
        scale++;
    return line_of("%" PRIu64 "%s", value / scale->factor, scale->printed);
}
