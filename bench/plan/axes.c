#include "bench/plan/axes.h"

#include "bench/common/clock.h"

#include <string.h>
#include <strings.h>

const struct axis_info axes[AXES] = {
    [AXIS_CONNECTIONS] = {"connections", UNIT_COUNT, 1, 1000000, " connection", true},
    [AXIS_IDLE] = {"idle", UNIT_COUNT, 1, 1000000, " idle", false},
    [AXIS_TIMERS] = {"timers", UNIT_COUNT, 1, 10000000, " timer", true},
    [AXIS_SIZE] = {"size", UNIT_BYTES, 1, 64 << 20, "", .mixes = true},
    [AXIS_DEPTH] = {"depth", UNIT_COUNT, 1, 4096, " deep", false},
    [AXIS_BURST] = {"burst", UNIT_COUNT, 1, 100000, " at a time", false},
    [AXIS_WORK] = {"work", UNIT_NANOSECONDS, 0, 100 * MILLISECOND, " of work", .mixes = true},
    [AXIS_RATE] = {"rate", UNIT_COUNT, 1, 10000000, " requests/s", false},
    [AXIS_LOAD] = {"load", UNIT_PERCENT, 1, 200, " of saturation", false},
    [AXIS_THREADS] = {"threads", UNIT_COUNT, 1, 256, " thread", true},
    [AXIS_TRANSPORT] = {"transport", UNIT_COUNT, 0, 1, "", false},
    [AXIS_CORES] = {"cores", UNIT_COUNT, 1, 2, " core", true},
};

static const char *const transports[] = {[TRANSPORT_TCP] = "TCP", [TRANSPORT_UNIX] = "Unix"};

/* How much of a bad value a message quotes. */
static int quoted(size_t length)
{
    return length < 40 ? (int)length : 40;
}

bool bounded_parse(const char *option, const char *text, size_t length, enum unit unit,
                   uint64_t least, uint64_t most, uint64_t *value, struct line *problem)
{
    static const char *const kinds[] = {
        [UNIT_COUNT] = "a whole number",
        [UNIT_BYTES] = "a size",
        [UNIT_NANOSECONDS] = "a time",
        [UNIT_PERCENT] = "a whole percentage",
    };
    if (quantity_parse(text, length, unit, value) && *value >= least && *value <= most)
        return true;
    return FAIL(problem, "--%s: '%.*s' is not %s from %s to %s", option, quoted(length), text,
                kinds[unit], quantity_exact(least, unit).text, quantity_exact(most, unit).text);
}

static bool part_parse(enum axis axis, const char *text, size_t length, uint64_t *value,
                       struct line *problem)
{
    const struct axis_info *info = &axes[axis];
    if (axis != AXIS_TRANSPORT)
        return bounded_parse(info->name, text, length, info->unit, info->least, info->most, value,
                             problem);
    for (*value = 0; *value < COUNT_OF(transports); ++*value)
        if (strlen(transports[*value]) == length && !strncasecmp(transports[*value], text, length))
            return true;
    return FAIL(problem, "--transport: '%.*s' is not tcp or unix", quoted(length), text);
}

/* Takes a count such as "9x" off the front of a part, if it has one. */
static bool repeats_parse(const char **text, size_t *length, uint64_t *repeats,
                          struct line *problem)
{
    size_t count_length = strcspn(*text, "xX*");
    if (count_length >= *length)
        return true;
    if (!bounded_parse("work", *text, count_length, UNIT_COUNT, 1, MAX_REPEATS, repeats, problem))
        return false;
    size_t taken = count_length + 1 + strspn(*text + count_length + 1, " ");
    *text += taken;
    *length -= taken;
    return true;
}

bool sweep_parse(enum axis axis, const char *text, struct sweep *sweep, struct line *problem)
{
    *sweep = (struct sweep){.count = 1};
    for (;;) {
        text += strspn(text, " ");
        size_t length = strcspn(text, axes[axis].mixes ? ",+" : ",");
        uint64_t value = 0;
        uint64_t repeats = 1;
        if (axis == AXIS_WORK && !repeats_parse(&text, &length, &repeats, problem))
            return false;
        if (!part_parse(axis, text, length, &value, problem))
            return false;
        struct setting *setting = &sweep->settings[sweep->count - 1];
        if (setting->count == MAX_MIX)
            return FAIL(problem, "--%s: at most %d can be mixed", axes[axis].name, MAX_MIX);
        setting->repeats[setting->count] = (uint32_t)repeats;
        setting->parts[setting->count++] = (uint32_t)value;
        if (text[length] == '\0')
            return true;
        if (text[length] == ',' && sweep->count++ == MAX_SWEEP)
            return FAIL(problem, "--%s: at most %d can be swept", axes[axis].name, MAX_SWEEP);
        text += length + 1;
    }
}

uint32_t setting_largest(const struct setting *setting)
{
    uint32_t largest = 0;
    for (size_t i = 0; i < setting->count; i++)
        if (setting->parts[i] > largest)
            largest = setting->parts[i];
    return largest;
}

double setting_mean(const struct setting *setting)
{
    double sum = 0;
    double count = 0;
    for (size_t i = 0; i < setting->count; i++) {
        sum += (double)setting->parts[i] * setting->repeats[i];
        count += setting->repeats[i];
    }
    return count > 0 ? sum / count : 0;
}

struct line setting_value(enum axis axis, const struct setting *setting)
{
    if (axis == AXIS_TRANSPORT)
        return line_of("%s", transports[setting->parts[0]]);
    struct line line = {""};
    for (size_t i = 0; i < setting->count; i++) {
        struct line part = quantity_exact(setting->parts[i], axes[axis].unit);
        if (setting->repeats[i] > 1)
            part = line_of("%u x %s", setting->repeats[i], part.text);
        line_append(&line, " + ", part.text);
    }
    return line;
}

struct line setting_phrase(enum axis axis, const struct setting *setting)
{
    bool several = axes[axis].plural && setting->parts[0] != 1;
    return line_of("%s%s%s", setting_value(axis, setting).text, axes[axis].noun,
                   several ? "s" : "");
}

struct line setting_argument(enum axis axis, const struct setting *setting)
{
    if (axis == AXIS_TRANSPORT)
        return setting_value(axis, setting);
    struct line line = {""};
    for (size_t i = 0; i < setting->count; i++) {
        struct line part = line_of("%u", setting->parts[i]);
        if (axis == AXIS_WORK)
            part = line_of("%ux%sns", setting->repeats[i], part.text);
        line_append(&line, "+", part.text);
    }
    return line;
}

bool sweep_can_be_remote(enum axis axis, const struct sweep *sweep, struct line *problem)
{
    if (axis == AXIS_CORES && sweep->count)
        return FAIL(problem, "--cores does not apply across a network, where no core is shared");
    for (size_t i = 0; axis == AXIS_TRANSPORT && i < sweep->count; i++)
        if (sweep->settings[i].parts[0] == TRANSPORT_UNIX)
            return FAIL(problem, "--transport: a Unix socket cannot cross a network");
    return true;
}
