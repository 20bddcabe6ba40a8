/* The --json file, whose format rota-bench(1) describes. */
#include "bench/report/report.h"

#include <inttypes.h>
#include <math.h>

static const char *const kinds[] = {
    [KIND_ROTA] = "rota", [KIND_SERVER] = "server", [KIND_PEER] = "peer", [KIND_LIMIT] = "limit"};

/* `text` is a line, so it has no control characters. An empty one is null. */
static void put_string(FILE *out, const char *before, const char *key, const char *text)
{
    fprintf(out, "%s\"%s\": ", before, key);
    if (!*text) {
        fputs("null", out);
        return;
    }
    fputc('"', out);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            fputc('\\', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

static void put_result(FILE *out, const struct session *session, const struct scenario *scenario,
                       const struct result *result)
{
    struct standing standing = standing_of(session, scenario, result);
    put_string(out, "\n      {", "name", result->contender->name.text);
    put_string(out, ", ", "kind", kinds[result->contender->kind]);
    put_string(out, ", ", "failure", result->failure.text);
    put_string(out, ", ", "versus",
               standing.reference ? standing.reference->contender->name.text : "");
    fprintf(out, ", \"ratio\": %s",
            isnan(standing.ratio) ? "null" : line_of("%.4g", standing.ratio).text);
    fprintf(out, ",\n       \"within_noise\": %s, \"client_limited\": %s, \"figures\": {",
            standing.within_noise ? "true" : "false", standing.client_limited ? "true" : "false");
    const char *comma = "";
    for (enum metric metric = 0; metric < METRICS; metric++) {
        struct figure figure = result->figures[metric];
        if (!figure_known(figure))
            continue;
        fprintf(out, "%s\n        \"%s\": {\"median\": %.9g, \"low\": %.9g, \"high\": %.9g}", comma,
                metrics[metric].key, figure.median, figure.low, figure.high);
        comma = ",";
    }
    fputs("}}", out);
}

static void put_numbers(FILE *out, const char *before, const char *key, const uint32_t *numbers,
                        size_t count)
{
    fprintf(out, "%s\"%s\": [", before, key);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%" PRIu32, i ? ", " : "", numbers[i]);
    fputs("]", out);
}

static void put_settings(FILE *out, const struct scenario *scenario)
{
    const char *comma = "";
    fputs(",\n     \"settings\": {", out);
    for (enum axis axis = 0; axis < AXES; axis++) {
        const struct setting *setting = &scenario->settings[axis];
        if (!setting->count)
            continue;
        if (axis == AXIS_TRANSPORT)
            put_string(out, comma, axes[axis].name, setting_value(axis, setting).text);
        else if (axes[axis].mixes)
            put_numbers(out, comma, axes[axis].name, setting->parts, setting->count);
        else
            fprintf(out, "%s\"%s\": %" PRIu32, comma, axes[axis].name, setting->parts[0]);
        comma = ", ";
        if (axis == AXIS_WORK)
            put_numbers(out, comma, "work_repeats", setting->repeats, setting->count);
    }
    fputs("}", out);
}

static void put_scenario(FILE *out, const struct session *session, const struct scenario *scenario)
{
    put_string(out, "\n    {", "title", scenario->title.text);
    put_string(out, ", ", "workload", scenario->workload->name);
    put_settings(out, scenario);
    put_string(out, ",\n     ", "headline", metrics[scenario_headline(scenario)].key);
    put_string(out, ", ", "skipped", scenario->skipped.text);
    fprintf(out, ", \"offered_per_second\": %" PRIu32 ", \"results\": [", scenario->rate);
    for (size_t i = 0; i < scenario->result_count; i++) {
        fputs(i ? "," : "", out);
        put_result(out, session, scenario, &scenario->results[i]);
    }
    fputs("]}", out);
}

static void put_machine(FILE *out, const char *before, const struct machine *machine)
{
    fputs(before, out);
    put_string(out, "{", "kernel", machine->kernel.text);
    put_string(out, ", ", "cpu", machine->cpu.text);
    fprintf(out, ", \"cores\": %d, \"pinned\": %s, \"system_call_ns\": %.0f}", machine->cores,
            machine->unpinned ? "false" : "true", machine->syscall_ns);
}

static void put_remote(FILE *out, const struct remote *remote)
{
    put_string(out, "  \"remote\": {", "address", remote->address.text);
    fprintf(out, ", \"round_trip_ns\": %" PRId64, remote->round_trip_ns);
    put_machine(out, ",\n    \"client\": ", &remote->client);
    fputs("},\n", out);
}

void json_write(FILE *out, const struct session *session)
{
    fprintf(out, "{\n  \"format\": %d,\n", JSON_FORMAT);
    put_machine(out, "  \"machine\": ", &session->machine);
    fputs(",\n", out);
    if (*session->remote.address.text)
        put_remote(out, &session->remote);
    fprintf(out,
            "  \"method\": {\"rounds\": %zu, \"duration_ns\": %" PRId64 ", \"warmup_ns\": %" PRId64
            ", \"seed\": %" PRIu64 "},\n",
            session->rounds, session->duration_ns, session->warmup_ns, session->seed);
    put_string(out, "  ", "verdict", session_verdict(session).text);

    fputs(",\n  \"programs\": [", out);
    for (size_t i = 0; i < session->contender_count; i++) {
        const struct contender *contender = &session->contenders[i];
        put_string(out, i ? ",\n    {" : "\n    {", "name", contender->name.text);
        put_string(out, ", ", "version", contender->version.text);
        put_string(out, ", ", "unavailable", contender->unavailable.text);
        fputs("}", out);
    }
    fputs("],\n  \"scenarios\": [", out);
    for (size_t i = 0; i < session->scenario_count; i++) {
        fputs(i ? "," : "", out);
        put_scenario(out, session, &session->scenarios[i]);
    }
    fputs("]\n}\n", out);
}
