/* Runs a scenario's contenders in shuffled, interleaved rounds. */
#include "bench/session.h"

#include "bench/common/clock.h"
#include "bench/report/report.h"

#include <math.h>

static void shuffle(size_t *order, size_t count, uint64_t *random_state)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = random_below(random_state, (uint32_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}

/* The most requests a second that any contender answers. It is measured once for a whole sweep. */
static double saturation(struct session *session, const struct scenario *scenario)
{
    for (const struct scenario *other = session->scenarios; other < scenario; other++)
        if (other->rate && scenarios_match_but_for(other, scenario, AXIS_LOAD))
            return 100.0 * other->rate / scenario_get(other, AXIS_LOAD, 100);
    double most = 0;
    for (size_t i = 0; i < scenario->result_count; i++) {
        double values[METRICS];
        struct line problem;
        if (trial_run(session, scenario, scenario->results[i].contender, false, values, &problem))
            most = fmax(most, values[METRIC_THROUGHPUT]);
    }
    return most;
}

void measure_scenario(struct session *session, struct scenario *scenario)
{
    static double rounds[MAX_CONTENDERS][METRICS][MAX_ROUNDS];
    uint64_t random_state = session->seed + (uint64_t)(scenario - session->scenarios);
    uint32_t load = scenario_get(scenario, AXIS_LOAD, 0);
    if (load)
        scenario->rate = (uint32_t)ceil(saturation(session, scenario) * load / 100);
    bool count_syscalls = scenario->workload->shown & METRIC_BIT(METRIC_SYSCALLS);

    for (size_t round = 0; round < session->rounds; round++) {
        size_t order[MAX_CONTENDERS] = {0};
        shuffle(order, scenario->result_count, &random_state);
        for (size_t i = 0; i < scenario->result_count; i++) {
            struct result *result = &scenario->results[order[i]];
            double values[METRICS];
            struct line problem;
            progress_step(session, scenario);
            if (*result->failure.text)
                continue;
            if (!trial_run(session, scenario, result->contender, count_syscalls && round == 0,
                           values, &problem))
                result->failure = *problem.text ? problem : line_of("it ended");
            for (enum metric metric = 0; metric < METRICS; metric++)
                rounds[order[i]][metric][round] = values[metric];
        }
    }

    for (size_t i = 0; i < scenario->result_count; i++) {
        struct result *result = &scenario->results[i];
        size_t count = *result->failure.text ? 0 : session->rounds;
        for (enum metric metric = 0; metric < METRICS; metric++)
            result->figures[metric] = figure_of(rounds[i][metric], count);
    }
}
