#include "bench/session.h"

#include <string.h>

uint32_t scenario_get(const struct scenario *scenario, enum axis axis, uint32_t otherwise)
{
    return scenario->settings[axis].count ? setting_largest(&scenario->settings[axis]) : otherwise;
}

uint32_t scenario_depth(const struct scenario *scenario)
{
    uint32_t connections = scenario_get(scenario, AXIS_CONNECTIONS, 1);
    uint32_t burst = scenario_get(scenario, AXIS_BURST, 1);
    return scenario_get(scenario, AXIS_DEPTH, (burst + connections - 1) / connections);
}

const char *scenario_job(const struct scenario *scenario)
{
    const char *job = scenario->workload->job;
    return scenario_get(scenario, AXIS_WORK, 0) && strcmp(job, "echo") == 0 ? "pipeline" : job;
}

bool scenario_has(const struct scenario *scenario, enum trait trait)
{
    return scenario->workload->traits & trait;
}

bool scenario_is_apart(const struct scenario *scenario)
{
    return scenario->remote || scenario_get(scenario, AXIS_CORES, 1) > 1;
}

struct line scenario_title(const struct scenario *scenario, enum axis omitted)
{
    struct line title = line_of("%s", scenario->workload->name);
    const char *separator = ":";
    for (enum axis axis = 0; axis < AXES; axis++) {
        if (!scenario->settings[axis].count || axis == omitted)
            continue;
        title = line_of("%s%s %s", title.text, separator,
                        setting_phrase(axis, &scenario->settings[axis]).text);
        separator = ",";
    }
    return title;
}

bool scenarios_match_but_for(const struct scenario *a, const struct scenario *b, enum axis ignored)
{
    for (enum axis axis = 0; axis < AXES; axis++)
        if (axis != ignored &&
            memcmp(&a->settings[axis], &b->settings[axis], sizeof a->settings[axis]) != 0)
            return false;
    return a->workload == b->workload;
}
