/* Reading a --json file back. It needs jansson. */
#ifndef BENCH_REPORT_JSON_READ_H
#define BENCH_REPORT_JSON_READ_H

#include "bench/common/text.h"

#include <jansson.h>

/* Every number in the result is a real. NULL if there is a problem. */
json_t *json_read(const char *path, struct line *problem);

/* "" if there is no such string. */
static inline const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

#endif
