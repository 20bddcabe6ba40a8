/* Decides what the figures mean, once for every kind of report. */
#include "bench/report/report.h"

#include <math.h>
#include <string.h>

/* A process that uses this much of its core is taken to be saturated. */
enum { SATURATED_PERCENT = 90 };
/* Losing this much of the time to other programs spoils throughput and latency. */
enum { DISTURBED_PERCENT = 10 };

enum metric scenario_headline(const struct scenario *scenario)
{
    return scenario->rate ? METRIC_P50 : scenario->workload->headline;
}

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

static const struct result *reference_of(const struct scenario *scenario)
{
    enum metric metric = scenario_headline(scenario);
    const struct result *peer = NULL;
    const struct result *backend = NULL;
    for (size_t i = 0; i < scenario->result_count; i++) {
        const struct result *result = &scenario->results[i];
        if (!(result->figures[metric].median > 0))
            continue;
        if (result->contender->kind == KIND_ROTA && !result->contender->spin_ns)
            backend = result;
        if (result->contender->kind == KIND_PEER &&
            (!peer || figure_advantage(metric, result->figures[metric], peer->figures[metric]) > 1))
            peer = result;
    }
    if (scenario->result_count < 2)
        return NULL;
    return peer ? peer : backend;
}

/* On one core the two share it, and CPU per request does not depend on which is slower. */
static bool client_limited(const struct scenario *scenario, const struct result *result)
{
    double room = SATURATED_PERCENT * (double)scenario_get(scenario, AXIS_THREADS, 1);
    return scenario_get(scenario, AXIS_CORES, 1) > 1 &&
           result->figures[METRIC_CLIENT_BUSY].median >= SATURATED_PERCENT &&
           result->figures[METRIC_SERVER_BUSY].median < room;
}

static bool disturbed(const struct result *result)
{
    return result->figures[METRIC_DISTURBED].median > DISTURBED_PERCENT;
}

static bool within_noise(const struct session *session, struct figure a, struct figure b)
{
    return session->rounds > 1 && figures_overlap(a, b);
}

struct standing standing_of(const struct session *session, const struct scenario *scenario,
                            const struct result *result)
{
    struct standing standing = {reference_of(scenario), NAN, false,
                                client_limited(scenario, result)};
    if (standing.reference) {
        enum metric metric = scenario_headline(scenario);
        struct figure own = result->figures[metric];
        struct figure other = standing.reference->figures[metric];
        standing.ratio = figure_advantage(metric, own, other);
        standing.within_noise =
            result != standing.reference && figure_known(own) && within_noise(session, own, other);
    }
    return standing;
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

static struct line ratio_heading(const struct scenario *scenario)
{
    const struct result *reference = reference_of(scenario);
    return reference ? line_of("vs %s", reference->contender->name.text) : line_of("%s", "");
}

static struct line ratio_cell(struct standing standing)
{
    if (isnan(standing.ratio))
        return line_of("%s", standing.reference ? "-" : "");
    return line_of("%.*fx", standing.ratio < 0.1 ? 3 : 2, standing.ratio);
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
        disturbed(result) ? "machine was busy" : NULL,
    };
    struct line line = {""};
    for (size_t i = 0; i < sizeof remarks / sizeof *remarks; i++)
        if (remarks[i])
            line = line_of("%s%s%s", line.text, *line.text ? "; " : "", remarks[i]);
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

struct line session_machine(const struct session *session)
{
    const struct machine *machine = &session->machine;
    return line_of("%s, %s, %d core%s; an empty system call takes %.0f ns", machine->kernel.text,
                   machine->cpu.text, machine->cores, machine->cores == 1 ? "" : "s",
                   machine->syscall_ns);
}

struct line session_versions(const struct session *session)
{
    struct line line = {""};
    for (size_t i = 0; i < session->contender_count; i++) {
        const char *version = session->contenders[i].version.text;
        if (!strstr(line.text, version))
            line = line_of("%s%s%s", line.text, *line.text ? ", " : "", version);
    }
    return line;
}

struct line contender_absence(const struct contender *contender)
{
    return line_of("%s is unavailable: %s", contender->name.text, contender->unavailable.text);
}

struct line session_method(const struct session *session)
{
    struct line duration = quantity_rounded((double)session->duration_ns, UNIT_NANOSECONDS);
    if (session->rounds < 2)
        return line_of("One round of %s, so the noise is unknown; above 1x is better",
                       duration.text);
    return line_of("Medians of %zu shuffled rounds of %s; ± is their spread; above 1x is better",
                   session->rounds, duration.text);
}

/* How the first backend fared against the second. */
struct tally {
    const char *names[2];
    int ahead[2], level;
    double log_ratios;
};

static void tally_scenario(struct tally *tally, const struct session *session,
                           const struct scenario *scenario)
{
    enum metric metric = scenario_headline(scenario);
    struct figure figures[2] = {{NAN}, {NAN}};
    bool spoilt = false;
    size_t count = 0;
    for (size_t i = 0; i < scenario->result_count && count < 2; i++) {
        const struct result *result = &scenario->results[i];
        if (result->contender->kind != KIND_ROTA || result->contender->spin_ns ||
            *result->failure.text)
            continue;
        if (!tally->names[1])
            tally->names[count] = result->contender->backend;
        figures[count++] = result->figures[metric];
        spoilt |= disturbed(result) && metric != METRIC_CPU && metric != METRIC_MEMORY;
    }
    double ratio = figure_advantage(metric, figures[0], figures[1]);
    if (isnan(ratio))
        return;
    if (spoilt || within_noise(session, figures[0], figures[1])) {
        tally->level++;
    } else {
        tally->ahead[ratio < 1]++;
        tally->log_ratios += log(ratio);
    }
}

struct line session_verdict(const struct session *session)
{
    struct tally tally = {0};
    for (size_t i = 0; i < session->scenario_count; i++)
        tally_scenario(&tally, session, &session->scenarios[i]);
    if (!tally.names[0])
        return line_of("%s", "");
    if (!tally.names[1])
        return line_of("Only %s was measured.", tally.names[0]);
    if (session->rounds < 2)
        return line_of("Choosing a backend takes more than one round.");
    if (!tally.ahead[0] && !tally.ahead[1])
        return line_of("Use the default, %s: any difference from %s is within the noise.",
                       tally.names[0], tally.names[1]);
    /* The default stays unless the other is clearly better. */
    double overall = exp(tally.log_ratios / (tally.ahead[0] + tally.ahead[1] + tally.level));
    size_t best = overall < 1 / 1.05;
    return line_of(
        "Use %s%s: %.2fx %s overall (ahead in %d, behind in %d, within the noise in %d).",
        best ? "" : "the default, ", tally.names[best], best ? 1 / overall : overall,
        tally.names[!best], tally.ahead[best], tally.ahead[!best], tally.level);
}
