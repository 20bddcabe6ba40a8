/* Compares two --json files. */
#include "config.h"

#include "bench/report/report.h"

#ifndef HAVE_JANSSON

int compare_files(FILE *out, const struct options *options, struct line *problem)
{
    (void)out;
    (void)options;
    *problem = line_of("compare is unavailable: rota-bench was built without jansson");
    return 2;
}

#else

#include "bench/report/json_read.h"

#include <math.h>
#include <string.h>

struct comparison {
    FILE *out;
    double threshold; /* the ratio past which a change counts */
    size_t compared, regressions;
};

static const json_t *find(const json_t *array, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (strcmp(text_at(json_array_get(array, i), key), text) == 0)
            return json_array_get(array, i);
    return NULL;
}

static bool same_at(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* A title only spells out the workload and its settings, so one that was edited hides nothing. */
static const json_t *find_scenario(const json_t *scenarios, const json_t *wanted)
{
    const char *title = text_at(wanted, "title");
    const json_t *found = *title ? find(scenarios, "title", title) : NULL;
    for (size_t i = 0; !found && i < json_array_size(scenarios); i++) {
        const json_t *scenario = json_array_get(scenarios, i);
        if (same_at(scenario, wanted, "workload") && same_at(scenario, wanted, "settings"))
            found = scenario;
    }
    return found;
}

static struct figure figure_at(const json_t *result, enum metric metric)
{
    struct figure figure;
    json_t *object = json_object_get(json_object_get(result, "figures"), metrics[metric].key);
    if (json_unpack(object, "{s:F, s:F, s:F}", "median", &figure.median, "low", &figure.low, "high",
                    &figure.high) < 0)
        return (struct figure){NAN, NAN, NAN};
    return figure;
}

/* Sets `*worse` if the change is a regression. */
static struct line describe_change(const struct comparison *comparison, enum metric metric,
                                   struct figure before, struct figure after, bool *worse)
{
    double gain = metrics[metric].more_is_better ? after.median - before.median
                                                 : before.median - after.median;
    bool large = fabs(gain) > comparison->threshold * fabs(before.median);
    bool real = !figures_overlap(before, after);
    const char *judgement = real ? "within the threshold" : "within noise";
    if (large && real)
        judgement = gain > 0 ? "better" : "worse";
    *worse = large && real && gain < 0;
    double percent = 100 * (after.median - before.median) / fabs(before.median);
    return line_of("%10s -> %10s  %+6.1f%%  %s",
                   quantity_rounded(before.median, metrics[metric].unit).text,
                   quantity_rounded(after.median, metrics[metric].unit).text,
                   isnan(percent) ? 0 : percent, judgement);
}

static void compare_result(struct comparison *comparison, enum metric metric, const json_t *old,
                           const json_t *results)
{
    const json_t *new = find(results, "name", text_at(old, "name"));
    struct figure before = figure_at(old, metric);
    struct figure after = figure_at(new, metric);
    struct line change = line_of("not measured in both");
    bool worse = false;
    if (figure_known(before) && *text_at(new, "failure")) {
        change = line_of("now fails: %s", text_at(new, "failure"));
        worse = true;
        comparison->compared++;
    } else if (figure_known(before) && figure_known(after)) {
        change = describe_change(comparison, metric, before, after, &worse);
        comparison->compared++;
    }
    /* A peer that got slower says something of the machine, and nothing of rota. */
    bool regression = worse && list_has("rota server", text_at(old, "kind"));
    comparison->regressions += regression;
    fprintf(comparison->out, "  %-20s %s%s\n", line_of("%s", text_at(old, "name")).text,
            change.text, regression ? ": REGRESSION" : "");
}

static void compare_scenario(struct comparison *comparison, const json_t *old,
                             const json_t *scenarios)
{
    enum metric metric = 0;
    while (metric < METRICS && strcmp(metrics[metric].key, text_at(old, "headline")) != 0)
        metric++;
    const json_t *new = find_scenario(scenarios, old);
    bool comparable = metric < METRICS && new != NULL;
    fprintf(comparison->out, "%s (%s)\n", line_of("%s", text_at(old, "title")).text,
            comparable ? metrics[metric].key : "not measured in both");
    const json_t *results = json_object_get(old, "results");
    for (size_t i = 0; comparable && i < json_array_size(results); i++)
        compare_result(comparison, metric, json_array_get(results, i),
                       json_object_get(new, "results"));
}

static bool machines_differ(const json_t *old, const json_t *new, const char *key)
{
    old = json_object_get(old, key);
    new = json_object_get(new, key);
    return strcmp(text_at(old, "cpu"), text_at(new, "cpu")) != 0 ||
           strcmp(text_at(old, "kernel"), text_at(new, "kernel")) != 0;
}

/* Notes what differed between the runs. Returns false if that leaves nothing to compare. */
static bool compare_setups(FILE *out, const json_t *old, const json_t *new, struct line *problem)
{
    const json_t *old_remote = json_object_get(old, "remote");
    const json_t *new_remote = json_object_get(new, "remote");
    bool old_is_remote = json_is_object(old_remote);
    if (old_is_remote != json_is_object(new_remote))
        return FAIL(problem,
                    "the %s run was across a network and the %s one was on one machine, "
                    "so they cannot be compared",
                    old_is_remote ? "old" : "new", old_is_remote ? "new" : "old");
    if (machines_differ(old, new, "machine"))
        fputs("The two runs were on different machines or kernels.\n", out);
    if (machines_differ(old_remote, new_remote, "client"))
        fputs("The two runs had clients on different machines or kernels.\n", out);
    return true;
}

static int compare_sessions(struct comparison *comparison, const json_t *old, const json_t *new,
                            struct line *problem)
{
    if (!compare_setups(comparison->out, old, new, problem))
        return 2;
    const json_t *scenarios = json_object_get(old, "scenarios");
    for (size_t i = 0; i < json_array_size(scenarios); i++)
        compare_scenario(comparison, json_array_get(scenarios, i),
                         json_object_get(new, "scenarios"));
    const json_t *added = json_object_get(new, "scenarios");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *scenario = json_array_get(added, i);
        if (!find_scenario(scenarios, scenario))
            fprintf(comparison->out, "%s (not measured in both)\n",
                    line_of("%s", text_at(scenario, "title")).text);
    }
    if (!comparison->compared) {
        *problem = line_of("the two files have no measurement in common");
        return 2;
    }
    fprintf(comparison->out, "\n%zu compared, %zu regressed.\n", comparison->compared,
            comparison->regressions);
    return comparison->regressions != 0;
}

int compare_files(FILE *out, const struct options *options, struct line *problem)
{
    struct comparison comparison = {out, (double)options->threshold_percent / 100};
    json_t *old = json_read(options->compared[0], problem);
    json_t *new = old ? json_read(options->compared[1], problem) : NULL;
    int status = new ? compare_sessions(&comparison, old, new, problem) : 2;
    json_decref(old);
    json_decref(new);
    return status;
}

#endif
