/* One chart of the whole run: each backend's ratio to its reference, in every scenario. Bars grow
 * from 1x on a logarithmic axis, so a loss is as plain as a gain. The chart paints its own
 * background, since a page's theme need not be the one that an image is told of. */
#include "bench/report/report.h"

#include "bench/common/clock.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 900, MARGIN = 20, DETAILS_LEFT = 120, AXIS_LEFT = 500, AXIS_RIGHT = 820 };
enum {
    HEADER = 88,
    FOOTER = 78,
    PANEL_HEADER = 30,
    BAR = 14,
    LINE = 16,
    GAP = 10,
    TICK_SPACING = 34
};

static const char style[] =
    "<style>\n"
    ".overview { font: 13px system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif;"
    " color: #1f2328 }\n"
    ".overview text { fill: currentColor }\n"
    ".overview .paper { fill: #fff }\n"
    ".overview .title { font-size: 16px; font-weight: 600 }\n"
    ".overview .name { font-weight: 600 }\n"
    ".overview .note { font-size: 12px; color: #59636e }\n"
    ".overview .rule, .overview .grid { stroke: #8884 }\n"
    ".overview .level { stroke: currentColor }\n"
    "@media (prefers-color-scheme: dark) {\n"
    "  .overview { color: #f0f6fc }\n"
    "  .overview .paper { fill: #0d1117 }\n"
    "  .overview .note { color: #9198a1 }\n"
    "}\n</style>\n";

struct overview {
    FILE *out;
    const struct session *session;
    double least, most; /* the ratios at the ends of the axis */
    int bottom;         /* of the last row */
    bool has_peers;
};

static double x_of(const struct overview *chart, double ratio)
{
    return AXIS_LEFT +
           (AXIS_RIGHT - AXIS_LEFT) * log(ratio / chart->least) / log(chart->most / chart->least);
}

static void put_styled(FILE *out, const char *class, double x, double y, const char *anchor,
                       const char *text)
{
    fprintf(out, "<g class=\"%s\">", class);
    svg_label(out, x, y, anchor, text);
    fputs("</g>\n", out);
}

/* NaN if the result has no bar. */
static double ratio_of(const struct session *session, const struct scenario *scenario,
                       const struct result *result)
{
    return result->contender->kind == KIND_ROTA ? standing_of(session, scenario, result).ratio
                                                : NAN;
}

/* 0 if the scenario has no bar. */
static int row_height(const struct session *session, const struct scenario *scenario)
{
    int bars = 0;
    for (size_t i = 0; i < scenario->result_count; i++)
        bars += !isnan(ratio_of(session, scenario, &scenario->results[i]));
    return bars ? (bars < 2 ? 2 : bars) * LINE + GAP : 0;
}

static struct overview lay_out(FILE *out, const struct session *session)
{
    struct overview chart = {out, session, 1, 2, HEADER};
    for (size_t i = 0; i < session->scenario_count; i++) {
        const struct scenario *scenario = &session->scenarios[i];
        const struct result *reference = reference_of(scenario);
        chart.has_peers |= reference && reference->contender->kind == KIND_PEER;
        chart.bottom += row_height(session, scenario);
        for (size_t j = 0; j < scenario->result_count; j++) {
            double ratio = ratio_of(session, scenario, &scenario->results[j]);
            chart.least = fmin(chart.least, ratio);
            chart.most = fmax(chart.most, ratio);
        }
    }
    chart.least /= 1.1;
    return chart;
}

static bool takes_part(const struct session *session, const struct contender *contender)
{
    for (size_t i = 0; i < session->scenario_count; i++)
        for (size_t j = 0; j < session->scenarios[i].result_count; j++)
            if (session->scenarios[i].results[j].contender == contender)
                return true;
    return false;
}

static void put_header(const struct overview *chart, const char *title)
{
    const struct session *session = chart->session;
    put_styled(chart->out, "title", MARGIN, 26, "start", title);
    double x = MARGIN;
    for (size_t i = 0; i < session->contender_count; i++) {
        const struct contender *contender = &session->contenders[i];
        if (contender->kind != KIND_ROTA || !takes_part(session, contender))
            continue;
        fprintf(chart->out, "<rect x=\"%.0f\" y=\"46\" width=\"12\" height=\"12\" fill=\"%s\"/>\n",
                x, contender_colour(session, contender));
        svg_label(chart->out, x + 18, 52, "start", contender->name.text);
        x += 36 + 7 * (double)strlen(contender->name.text);
    }
}

static void put_axis(const struct overview *chart)
{
    static const double ticks[] = {0.01, 0.1, 0.2, 0.5, 0.8, 1,  1.25, 1.5,
                                   2,    3,   5,   10,  20,  50, 100};
    double last_x = -INFINITY;
    for (size_t i = 0; i < COUNT_OF(ticks); i++) {
        double x = x_of(chart, ticks[i]);
        bool crowded = x - last_x < TICK_SPACING || fabs(x - x_of(chart, 1)) < TICK_SPACING;
        if (ticks[i] < chart->least || ticks[i] > chart->most || (crowded && ticks[i] != 1))
            continue;
        fprintf(chart->out, "<path class=\"%s\" d=\"M%.1f %dV%d\"/>\n",
                ticks[i] == 1 ? "level" : "rule", x, HEADER - 4, chart->bottom);
        put_styled(chart->out, "note", x, HEADER - 14, "middle", line_of("%gx", ticks[i]).text);
        last_x = x;
    }
}

static void put_bar(const struct overview *chart, const struct result *result,
                    struct standing standing, double y)
{
    double level = x_of(chart, 1);
    double end = x_of(chart, standing.ratio);
    fprintf(chart->out, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n",
            fmin(level, end), y - BAR / 2.0, fmax(fabs(end - level), 2), BAR,
            contender_colour(chart->session, result->contender));
    struct line label =
        line_of("%s%s%s", ratio_text(standing.ratio).text, standing.within_noise ? " ≈" : "",
                result_disturbed(result) ? " *" : "");
    svg_label(chart->out, fmax(level, end) + 7, y, "start", label.text);
}

/* The title's settings, less those that nearly every scenario has. */
static struct line settings_of(const struct scenario *scenario)
{
    struct line line = {""};
    for (enum axis axis = 0; axis < AXES; axis++) {
        const struct setting *setting = &scenario->settings[axis];
        bool usual = (axis == AXIS_TRANSPORT && setting->parts[0] == TRANSPORT_TCP) ||
                     (axis == AXIS_CORES && setting->parts[0] == 1);
        if (setting->count && !usual)
            line_append(&line, ", ", setting_phrase(axis, setting).text);
    }
    return line;
}

static void put_row(const struct overview *chart, const struct scenario *scenario, int top)
{
    double y = top + (GAP + LINE) / 2.0;
    struct line measure =
        line_of("%s vs %s", metric_heading(scenario, scenario_headline(scenario)).text,
                reference_of(scenario)->contender->name.text);
    put_styled(chart->out, "name", MARGIN, y, "start", scenario->workload->name);
    svg_label(chart->out, DETAILS_LEFT, y, "start", measure.text);
    put_styled(chart->out, "note", DETAILS_LEFT, y + LINE, "start", settings_of(scenario).text);
    for (size_t i = 0; i < scenario->result_count; i++) {
        const struct result *result = &scenario->results[i];
        if (isnan(ratio_of(chart->session, scenario, result)))
            continue;
        put_bar(chart, result, standing_of(chart->session, scenario, result), y);
        y += LINE;
    }
}

static void put_note(const struct overview *chart, size_t index, struct line note)
{
    put_styled(chart->out, "note", MARGIN, chart->bottom + 22 + (double)index * LINE, "start",
               note.text);
}

static void put_footer(const struct overview *chart)
{
    const struct session *session = chart->session;
    struct setup setup = session_setup(session);
    put_note(chart, 0,
             line_of("Medians of %zu round%s, on a logarithmic axis. Left of 1x is a loss; "
                     "≈ is within the noise; * is on a busy machine.",
                     session->rounds, session->rounds == 1 ? "" : "s"));
    for (size_t i = 0; i < setup.count; i++)
        put_note(chart, 1 + i, setup.lines[i]);
    put_note(chart, 1 + setup.count, session_versions(session));
}

/* 0 if the scenario has no chart of percentiles. */
static int panel_height(const struct session *session, const struct scenario *scenario)
{
    int height = (int)chart_percentiles_height(session, scenario);
    return height ? PANEL_HEADER + height : 0;
}

static void put_panels(FILE *out, const struct session *session, int top)
{
    for (size_t i = 0; i < session->scenario_count; i++) {
        const struct scenario *scenario = &session->scenarios[i];
        int room = panel_height(session, scenario);
        if (!room)
            continue;
        put_styled(out, "name", MARGIN, top + LINE, "start", scenario->title.text);
        fprintf(out, "<svg y=\"%d\" width=\"%d\" height=\"%d\">\n", top + PANEL_HEADER, WIDTH,
                room - PANEL_HEADER);
        chart_percentiles(out, session, scenario);
        fputs("</svg>\n", out);
        top += room;
    }
}

static void put_overview(FILE *out, const struct session *session, bool with_percentiles)
{
    struct overview chart = lay_out(out, session);
    const char *title = chart.has_peers
                            ? "rota against the best peer in each workload: how many times better"
                            : "rota's backends against each other: how many times better";
    if (chart.bottom == HEADER)
        title = "No ratios: that takes two backends, or a peer";
    int panels_top = chart.bottom + FOOTER + ((int)session_setup(session).count - 1) * LINE;
    int height = panels_top;
    for (size_t i = 0; with_percentiles && i < session->scenario_count; i++)
        height += panel_height(session, &session->scenarios[i]);
    fprintf(
        out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"overview\" width=\"%d\" height=\"%d\""
        " viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n%s"
        "<rect class=\"paper\" width=\"100%%\" height=\"100%%\" rx=\"6\"/>\n",
        WIDTH, height, WIDTH, height, title, style);
    put_header(&chart, title);
    put_axis(&chart);
    int top = HEADER;
    for (size_t i = 0; i < session->scenario_count; i++) {
        int room = row_height(session, &session->scenarios[i]);
        if (room)
            put_row(&chart, &session->scenarios[i], top);
        top += room;
    }
    put_footer(&chart);
    if (with_percentiles)
        put_panels(out, session, panels_top);
    fputs("</svg>\n", out);
}

void overview_write(FILE *out, const struct session *session)
{
    put_overview(out, session, false);
}

void overview_write_with_percentiles(FILE *out, const struct session *session)
{
    put_overview(out, session, true);
}
