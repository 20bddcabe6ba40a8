#include "bench/session.h"

#include <string.h>

uint32_t scenario_get(const struct scenario *scenario, enum axis axis, uint32_t otherwise)
{
    return scenario->settings[axis].count ? setting_largest(&scenario->settings[axis]) : otherwise;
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
        if (axis != ignored && memcmp(a->settings[axis].parts, b->settings[axis].parts,
                                      sizeof a->settings[axis].parts) != 0)
            return false;
    return a->workload == b->workload;
}
