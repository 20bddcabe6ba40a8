#include "config.h"

#include "bench/report/report.h"

#ifdef HAVE_JANSSON

#include "bench/report/json_read.h"

#include <errno.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct source {
    FILE *file;
    size_t size; /* read so far */
    bool is_utf16;
};

/* Drops the byte order mark that Windows programs write, as RFC 8259 lets a parser do. */
static size_t read_text(void *buffer, size_t capacity, void *arg)
{
    struct source *source = arg;
    const size_t mark = strlen(BYTE_ORDER_MARK);
    size_t size = fread(buffer, 1, source->size ? capacity : mark, source->file);
    bool is_start = source->size == 0 && size == mark;
    source->size += size;
    if (is_start && memcmp(buffer, BYTE_ORDER_MARK, mark) == 0)
        return fread(buffer, 1, capacity, source->file);
    if (is_start)
        source->is_utf16 = memcmp(buffer, "\xff\xfe", 2) == 0 || memcmp(buffer, "\xfe\xff", 2) == 0;
    return size;
}

static json_t *parse(const char *path, struct line *problem)
{
    struct source source = {.file = fopen(path, "re")};
    if (!source.file) {
        *problem = line_of("%s: %s", path, strerror(errno));
        return NULL;
    }
    json_error_t error;
    json_t *root = json_load_callback(read_text, &source, JSON_DECODE_INT_AS_REAL, &error);
    int read_error = ferror(source.file) ? errno : 0;
    fclose(source.file);
    if (read_error)
        *problem = line_of("%s: %s", path, strerror(read_error));
    else if (source.size == 0)
        *problem = line_of("%s is empty", path);
    else if (source.is_utf16)
        *problem = line_of("%s is in UTF-16: save it as UTF-8", path);
    else if (!root)
        *problem = line_of("%s: line %d: %s", path, error.line, error.text);
    else
        return root;
    json_decref(root);
    return NULL;
}

static bool check_format(const char *path, const json_t *root, struct line *problem)
{
    const json_t *format = json_object_get(root, "format");
    if (!format || !json_is_array(json_object_get(root, "scenarios")))
        return FAIL(problem, "%s was not written by rota-bench --json", path);
    if (!json_is_number(format))
        return FAIL(problem, "%s: \"format\" is not a number; numbers take no quotes", path);
    if (json_number_value(format) != JSON_FORMAT)
        return FAIL(problem, "%s is in format %g, not %d", path, json_number_value(format),
                    JSON_FORMAT);
    return true;
}

/* A figure that was taken as unmeasured could hide a regression. */
static bool check_figures(const char *path, const json_t *scenario, struct line *problem)
{
    const char *key = text_at(scenario, "headline");
    const json_t *results = json_object_get(scenario, "results");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        json_t *figure = json_object_get(json_object_get(result, "figures"), key);
        if (figure && json_unpack_ex(figure, NULL, JSON_VALIDATE_ONLY, "{s:F, s:F, s:F}", "median",
                                     "low", "high") < 0)
            return FAIL(problem, "%s: %s: %s: %s needs numbers for median, low and high", path,
                        text_at(scenario, "title"), text_at(result, "name"), key);
    }
    return true;
}

json_t *json_read(const char *path, struct line *problem)
{
    json_t *root = parse(path, problem);
    bool valid = root && check_format(path, root, problem);
    const json_t *scenarios = json_object_get(root, "scenarios");
    for (size_t i = 0; valid && i < json_array_size(scenarios); i++)
        valid = check_figures(path, json_array_get(scenarios, i), problem);
    if (valid)
        return root;
    json_decref(root);
    return NULL;
}

#endif
