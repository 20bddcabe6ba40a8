/* What a report says of the whole run: its conditions, and which backend to use. */
#include "bench/report/report.h"

#include <math.h>
#include <string.h>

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
            line_append(&line, ", ", version);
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

struct line session_uncounted(const struct session *session)
{
    return line_of("System calls were not counted: %s.", session->syscalls_unavailable.text);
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
        spoilt |= result_disturbed(result) && metric != METRIC_CPU && metric != METRIC_MEMORY;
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
    if (!best && overall < 1)
        return line_of("Use the default, %s: %.2fx %s overall is too close to be worth a change.",
                       tally.names[0], overall, tally.names[1]);
    return line_of(
        "Use %s%s: %.2fx %s overall (ahead in %d, behind in %d, within the noise in %d).",
        best ? "" : "the default, ", tally.names[best], best ? 1 / overall : overall,
        tally.names[!best], tally.ahead[best], tally.ahead[!best], tally.level);
}
