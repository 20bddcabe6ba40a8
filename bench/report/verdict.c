/* Which backend to use. Cost and latency each get a geometric mean of their own, and the two weigh
 * the same, so that the many workloads of cost do not outvote the few of latency. */
#include "bench/report/report.h"

#include <math.h>

/* The default stays unless the other is better by this much. */
#define WORTH_A_CHANGE 1.05

enum aspect { ASPECT_COST, ASPECT_LATENCY, ASPECTS };

/* How the first backend fared against the second. */
struct tally {
    const char *names[2];
    int ahead[2], level;
    int counts[ASPECTS];
    double log_ratios[ASPECTS];
};

/* A difference that is within the noise counts as none. */
static void tally_metric(struct tally *tally, const struct session *session,
                         const struct result *const pair[2], enum metric metric)
{
    double ratio = figure_advantage(metric, pair[0]->figures[metric], pair[1]->figures[metric]);
    if (isnan(ratio))
        return;
    enum aspect aspect = metric_is_latency(metric) ? ASPECT_LATENCY : ASPECT_COST;
    bool spoilt = metric != METRIC_CPU && metric != METRIC_MEMORY &&
                  (result_disturbed(pair[0]) || result_disturbed(pair[1]));
    tally->counts[aspect]++;
    if (spoilt || within_noise(session, pair[0]->figures[metric], pair[1]->figures[metric])) {
        tally->level++;
    } else {
        tally->ahead[ratio < 1]++;
        tally->log_ratios[aspect] += log(ratio);
    }
}

static void tally_scenario(struct tally *tally, const struct session *session,
                           const struct scenario *scenario)
{
    const struct result *pair[2];
    size_t count = 0;
    for (size_t i = 0; i < scenario->result_count && count < 2; i++) {
        const struct result *result = &scenario->results[i];
        if (!contender_is_backend(result->contender) || *result->failure.text)
            continue;
        if (!tally->names[1])
            tally->names[count] = result->contender->backend;
        pair[count++] = result;
    }
    if (count < 2)
        return;
    enum metric headline = scenario_headline(scenario);
    tally_metric(tally, session, pair, headline);
    /* What a low latency costs counts too. */
    if (metric_is_latency(headline) && scenario->workload->shown & METRIC_BIT(METRIC_CPU))
        tally_metric(tally, session, pair, METRIC_CPU);
}

/* How many times better the first backend is; 1 if the aspect was not measured. */
static double aspect_ratio(const struct tally *tally, enum aspect aspect)
{
    return tally->counts[aspect] ? exp(tally->log_ratios[aspect] / tally->counts[aspect]) : 1;
}

static bool has_both_aspects(const struct tally *tally)
{
    return tally->counts[ASPECT_COST] && tally->counts[ASPECT_LATENCY];
}

/* Says how the overall figure was reached, from the side of backend `side`. */
static struct line weighing(const struct tally *tally, size_t side)
{
    if (!has_both_aspects(tally))
        return line_of("That is %s.", tally->counts[ASPECT_COST]
                                          ? "cost alone; bursts and neighbours measure latency"
                                          : "latency alone");
    double power = side ? -1 : 1;
    return line_of("That weighs cost (%.2fx) and latency (%.2fx) equally.",
                   pow(aspect_ratio(tally, ASPECT_COST), power),
                   pow(aspect_ratio(tally, ASPECT_LATENCY), power));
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
    double overall = pow(aspect_ratio(&tally, ASPECT_COST) * aspect_ratio(&tally, ASPECT_LATENCY),
                         has_both_aspects(&tally) ? 0.5 : 1);
    size_t best = overall < 1 / WORTH_A_CHANGE;
    if (!best && overall < 1)
        return line_of(
            "Use the default, %s: %.2fx %s overall is too close to be worth a change. %s",
            tally.names[0], overall, tally.names[1], weighing(&tally, best).text);
    return line_of(
        "Use %s%s: %.2fx %s overall (ahead in %d, behind in %d, within the noise in %d). %s",
        best ? "" : "the default, ", tally.names[best], best ? 1 / overall : overall,
        tally.names[!best], tally.ahead[best], tally.ahead[!best], tally.level,
        weighing(&tally, best).text);
}
