/* The words and numbers in a table, for every kind of report. */
#include "bench/report/report.h"

#include "bench/common/clock.h"

#include <math.h>
#include <string.h>

static size_t scenario_columns(const struct scenario *scenario, enum metric columns[METRICS])
{
    unsigned shown = scenario->workload->shown | METRIC_BIT(scenario_headline(scenario));
    if (scenario->rate)
        shown |= METRIC_BIT(METRIC_P99) | METRIC_BIT(METRIC_P999);
    size_t count = 0;
    for (enum metric metric = 0; metric < METRICS; metric++) {
        bool measured = false;
        for (size_t i = 0; i < scenario->result_count; i++)
            measured |= figure_known(scenario->results[i].figures[metric]);
        if (measured && shown & METRIC_BIT(metric))
            columns[count++] = metric;
    }
    return count;
}

struct line metric_heading(const struct scenario *scenario, enum metric metric)
{
    const char *heading = metrics[metric].heading;
    const char *operation = scenario->workload->operation;
    if (heading[0] == '/')
        return line_of("%ss%s", operation, heading);
    return line_of("%s%s", heading, heading[strlen(heading) - 1] == '/' ? operation : "");
}

struct line figure_cell(const struct session *session, const struct scenario *scenario,
                        const struct result *result, enum metric metric)
{
    struct figure figure = result->figures[metric];
    if (!figure_known(figure))
        return line_of("-");
    struct line value = quantity_rounded(figure.median, metrics[metric].unit);
    if (metric != scenario_headline(scenario) || session->rounds < 2)
        return value;
    return line_of("%s ±%2.0f%%", value.text, figure_spread(figure));
}

struct line ratio_text(double ratio)
{
    return line_of("%.*fx", 1 + (ratio < 9.995) + (ratio < 0.1), ratio);
}

static struct line ratio_heading(const struct scenario *scenario)
{
    const struct result *reference = reference_of(scenario);
    return reference ? line_of("vs %s", reference->contender->name.text) : line_of("%s", "");
}

static struct line ratio_cell(struct standing standing)
{
    if (isnan(standing.ratio))
        return line_of("%s", standing.reference ? "-" : "");
    return ratio_text(standing.ratio);
}

/* A quiet client is easily served by starving the others, so their rate goes beside its ratio. */
static struct line noise_remark(const struct scenario *scenario, const struct result *result,
                                const struct result *reference)
{
    if (!scenario_has(scenario, TRAIT_QUIET) || !reference || reference == result)
        return line_of("%s", "");
    double ratio = figure_advantage(METRIC_THROUGHPUT, result->figures[METRIC_THROUGHPUT],
                                    reference->figures[METRIC_THROUGHPUT]);
    return isnan(ratio)
               ? line_of("%s", "")
               : line_of("at %.0f%% of %s's rate", 100 * ratio, reference->contender->name.text);
}

static struct line remarks_cell(const struct scenario *scenario, const struct result *result,
                                struct standing standing)
{
    if (*result->failure.text)
        return line_of("FAILED: %s", result->failure.text);
    bool behind = result->figures[METRIC_THROUGHPUT].median < 0.95 * scenario->rate;
    const char *remarks[] = {
        standing.within_noise ? "within noise" : NULL,
        standing.client_limited ? "client was the limit" : NULL,
        behind ? "fell behind the rate" : NULL,
        result_disturbed(result) ? "machine was busy" : NULL,
    };
    struct line line = noise_remark(scenario, result, standing.reference);
    for (size_t i = 0; i < COUNT_OF(remarks); i++)
        if (remarks[i])
            line_append(&line, "; ", remarks[i]);
    return line;
}

struct row scenario_row(const struct session *session, const struct scenario *scenario,
                        size_t index)
{
    enum metric columns[METRICS];
    size_t count = scenario_columns(scenario, columns);
    struct row row = {.count = count + 2};
    if (index == 0) {
        for (size_t i = 0; i < count; i++)
            row.cells[i + 1] = metric_heading(scenario, columns[i]);
        row.cells[count + 1] = ratio_heading(scenario);
        return row;
    }
    const struct result *result = &scenario->results[index - 1];
    struct standing standing = standing_of(session, scenario, result);
    row.cells[0] = result->contender->name;
    for (size_t i = 0; i < count; i++)
        row.cells[i + 1] = figure_cell(session, scenario, result, columns[i]);
    row.cells[count + 1] = ratio_cell(standing);
    row.remarks = remarks_cell(scenario, result, standing);
    return row;
}
