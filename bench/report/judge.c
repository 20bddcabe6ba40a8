/* Decides what the figures mean, once for every kind of report. */
#include "bench/report/report.h"

#include <math.h>

/* A process that uses this much of its core is taken to be saturated. */
enum { SATURATED_PERCENT = 90 };
/* Losing this much of the time to other programs spoils throughput and latency. */
enum { DISTURBED_PERCENT = 10 };

enum metric scenario_headline(const struct scenario *scenario)
{
    return scenario->rate ? METRIC_P50 : scenario->workload->headline;
}

const struct result *reference_of(const struct scenario *scenario)
{
    enum metric metric = scenario_headline(scenario);
    const struct result *peer = NULL;
    const struct result *backend = NULL;
    for (size_t i = 0; i < scenario->result_count; i++) {
        const struct result *result = &scenario->results[i];
        if (!(result->figures[metric].median > 0))
            continue;
        if (contender_is_backend(result->contender))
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
    return scenario_is_apart(scenario) &&
           result->figures[METRIC_CLIENT_BUSY].median >= SATURATED_PERCENT &&
           result->figures[METRIC_SERVER_BUSY].median < room;
}

bool result_disturbed(const struct result *result)
{
    return result->figures[METRIC_DISTURBED].median > DISTURBED_PERCENT;
}

bool within_noise(const struct session *session, struct figure a, struct figure b)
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
