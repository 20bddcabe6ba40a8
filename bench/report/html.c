/* The --html page. It has no scripts and refers to nothing outside itself. */
#include "bench/report/report.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>rota-bench</title>\n<style>\n"
    ":root { color-scheme: light dark; --faint: #8884; --muted: #808080 }\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 920px; margin: 2em auto;"
    " padding: 0 1em }\n"
    "h2 { margin: 2em 0 0; border-top: 1px solid var(--faint); padding-top: 1em }\n"
    "h3 { font-size: 1em; margin: 1.5em 0 .3em }\n"
    "p { margin: .2em 0 }\n"
    ".verdict { font-size: 1.2em; font-weight: 600; margin: .8em 0 }\n"
    ".muted { color: var(--muted) }\n"
    ".scroll { overflow-x: auto }\n"
    "table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .15em .7em; text-align: right; white-space: nowrap;"
    " border-bottom: 1px solid var(--faint) }\n"
    "tr > :first-child, tr > :last-child { text-align: left }\n"
    "td.muted { white-space: normal; min-width: 9em }\n"
    "svg { display: block; width: 100%; height: auto; min-width: 600px; font-size: 13px }\n"
    "svg text { fill: currentColor }\n"
    ".overview { margin-top: 1em }\n"
    ".grid { stroke: var(--faint) }\n"
    "</style>\n<h1>rota-bench</h1>\n";

static void put_element(FILE *out, const char *tag, const char *class, const char *text)
{
    fprintf(out, "<%s%s%s%s>", tag, class ? " class=\"" : "", class ? class : "",
            class ? "\"" : "");
    markup_text(out, text);
    fprintf(out, "</%s>\n", tag);
}

static void put_table(FILE *out, const struct session *session, const struct scenario *scenario)
{
    fputs("<table>\n", out);
    for (size_t index = 0; index <= scenario->result_count; index++) {
        struct row row = scenario_row(session, scenario, index);
        fputs("<tr>", out);
        for (size_t i = 0; i < row.count; i++)
            put_element(out, index ? "td" : "th", NULL, row.cells[i].text);
        put_element(out, "td", "muted", row.remarks.text);
        fputs("</tr>\n", out);
    }
    fputs("</table>\n", out);
}

static void put_scenario(FILE *out, const struct session *session, const struct scenario *scenario)
{
    put_element(out, "h3", NULL, scenario->title.text);
    if (*scenario->skipped.text) {
        put_element(out, "p", "muted", line_of("Skipped: %s.", scenario->skipped.text).text);
        return;
    }
    fputs("<div class=\"scroll\">\n", out);
    chart_bars(out, session, scenario);
    chart_percentiles(out, session, scenario);
    put_table(out, session, scenario);
    fputs("</div>\n", out);
}

/* Draws the sweep along `axis` that starts at `first`, if one does. */
static void put_sweep(FILE *out, const struct session *session, const struct scenario *first,
                      enum axis axis)
{
    const struct scenario *sweep[MAX_SWEEP];
    size_t count = 0;
    for (size_t i = 0; i < session->scenario_count && count < MAX_SWEEP; i++) {
        const struct scenario *other = &session->scenarios[i];
        if (!scenarios_match_but_for(first, other, axis))
            continue;
        if (other < first)
            return;
        sweep[count++] = other;
    }
    if (count < 2 || axis == AXIS_TRANSPORT || axis == AXIS_CORES)
        return;
    put_element(out, "h3", NULL,
                line_of("%s, by %s", scenario_title(first, axis).text, axes[axis].name).text);
    fputs("<div class=\"scroll\">\n", out);
    chart_lines(out, session, sweep, count, axis, scenario_headline(first));
    if (first->rate)
        chart_lines(out, session, sweep, count, axis, METRIC_P99);
    fputs("</div>\n", out);
}

static void put_workload(FILE *out, const struct session *session, const struct scenario *scenarios,
                         size_t count)
{
    put_element(out, "h2", NULL, scenarios->workload->name);
    put_element(out, "p", "muted", scenarios->workload->summary);
    for (enum axis axis = 0; axis < AXES; axis++)
        for (size_t i = 0; i < count; i++)
            put_sweep(out, session, &scenarios[i], axis);
    for (size_t i = 0; i < count; i++)
        put_scenario(out, session, &scenarios[i]);
}

void html_write(FILE *out, const struct session *session)
{
    fputs(head, out);
    put_element(out, "p", "verdict", session_verdict(session).text);
    struct setup setup = session_setup(session);
    for (size_t i = 0; i < setup.count; i++)
        put_element(out, "p", NULL, setup.lines[i].text);
    put_element(out, "p", NULL, session_versions(session).text);
    put_element(out, "p", "muted", session_method(session).text);
    for (size_t i = 0; i < session->contender_count; i++)
        if (*session->contenders[i].unavailable.text)
            put_element(out, "p", NULL, contender_absence(&session->contenders[i]).text);
    if (*session->syscalls_unavailable.text)
        put_element(out, "p", "muted", session_uncounted(session).text);
    fputs("<div class=\"scroll\">\n", out);
    overview_write(out, session);
    fputs("</div>\n", out);

    for (size_t first = 0, end = 0; first < session->scenario_count; first = end) {
        while (end < session->scenario_count &&
               session->scenarios[end].workload == session->scenarios[first].workload)
            end++;
        put_workload(out, session, &session->scenarios[first], end - first);
    }
    fputs("</html>\n", out);
}
