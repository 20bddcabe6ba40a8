/* The page's SVG charts. */
#include "bench/report/report.h"

#include "bench/common/clock.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 900, LINE = 22 };
enum { BAR_LEFT = 200, BAR_RIGHT = 740 };
enum { PLOT_LEFT = 70, PLOT_RIGHT = 680, PLOT_TOP = 32, PLOT_BOTTOM = 280 };

/* A path's end says more than its start. */
static struct line short_name(const struct contender *contender)
{
    enum { LONGEST = 24 };
    const char *name = contender->name.text;
    size_t length = strlen(name);
    if (length <= LONGEST)
        return contender->name;
    const char *end = name + length - LONGEST + 1;
    while ((*end & 0xc0) == 0x80)
        end++;
    return line_of("…%s", end);
}

static void begin_chart(FILE *out, const struct scenario *scenario, enum metric metric, int left,
                        size_t height)
{
    struct line caption = line_of("%s (%s is better)", metric_heading(scenario, metric).text,
                                  metrics[metric].more_is_better ? "more" : "less");
    fprintf(out, "<svg viewBox=\"0 0 %d %zu\" role=\"img\" aria-label=\"", WIDTH, height);
    markup_text(out, caption.text);
    fputs("\">\n", out);
    svg_label(out, left, LINE / 2.0, "start", caption.text);
}

void chart_bars(FILE *out, const struct session *session, const struct scenario *scenario)
{
    enum metric metric = scenario_headline(scenario);
    double longest = 0;
    for (size_t i = 0; i < scenario->result_count; i++)
        longest = fmax(longest, scenario->results[i].figures[metric].median);
    if (longest <= 0)
        return;
    double scale = (BAR_RIGHT - BAR_LEFT) / (longest * 1.05);

    begin_chart(out, scenario, metric, BAR_LEFT, (scenario->result_count + 1) * LINE + 8);
    for (size_t i = 0; i < scenario->result_count; i++) {
        const struct result *result = &scenario->results[i];
        struct figure figure = result->figures[metric];
        double y = ((double)i + 1.5) * LINE;
        svg_label(out, BAR_LEFT - 8, y, "end", short_name(result->contender).text);
        if (!figure_known(figure))
            continue;
        double low = BAR_LEFT + fmax(figure.low * scale, 0);
        double high = fmin(BAR_LEFT + fmax(figure.high * scale, 0), BAR_RIGHT);
        fprintf(out, "<rect x=\"%d\" y=\"%.1f\" width=\"%.1f\" height=\"16\" fill=\"%s\"/>\n",
                BAR_LEFT, y - 8, fmax(figure.median * scale, 1),
                contender_colour(session, result->contender));
        fprintf(out, "<path d=\"M%.1f %.1fH%.1f\" stroke=\"currentColor\"/>\n", low, y, high);
        svg_label(out, high + 8, y, "start", figure_cell(session, scenario, result, metric).text);
    }
    fputs("</svg>\n", out);
}

/* Values run up a logarithmic axis; settings are spaced evenly along the other. */
struct plot {
    FILE *out;
    const struct scenario *const *scenarios;
    size_t count;
    enum metric metric;
    double least, most;
};

static double plot_x(const struct plot *plot, size_t index)
{
    return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * ((double)index + 0.5) / (double)plot->count;
}

static double plot_y(const struct plot *plot, double value)
{
    return PLOT_BOTTOM -
           (PLOT_BOTTOM - PLOT_TOP) * log(value / plot->least) / log(plot->most / plot->least);
}

/* NaN if there is nothing to plot. */
static double plot_value(const struct plot *plot, size_t index, const struct contender *contender)
{
    const struct scenario *scenario = plot->scenarios[index];
    for (size_t i = 0; i < scenario->result_count; i++) {
        double value = scenario->results[i].figures[plot->metric].median;
        if (scenario->results[i].contender == contender && value > 0)
            return value;
    }
    return NAN;
}

static void put_grid(const struct plot *plot)
{
    static const double steps[] = {1, 1.5, 2, 3, 5, 7};
    double last_y = INFINITY;
    for (int power = (int)floor(log10(plot->least)); pow(10, power) < plot->most; power++) {
        for (size_t i = 0; i < COUNT_OF(steps); i++) {
            double value = steps[i] * pow(10, power);
            double y = plot_y(plot, value);
            if (value < plot->least || value > plot->most || last_y - y < LINE)
                continue;
            fprintf(plot->out, "<path class=\"grid\" d=\"M%d %.1fH%d\"/>\n", PLOT_LEFT, y,
                    PLOT_RIGHT);
            svg_label(plot->out, PLOT_LEFT - 6, y, "end",
                      quantity_rounded(value, metrics[plot->metric].unit).text);
            last_y = y;
        }
    }
}

/* Returns whether the contender had any point. */
static bool put_line(const struct plot *plot, const struct contender *contender, const char *colour)
{
    bool any = false;
    for (size_t i = 0; i < plot->count; i++) {
        double y = plot_y(plot, plot_value(plot, i, contender));
        if (isnan(y))
            continue;
        double before = i ? plot_y(plot, plot_value(plot, i - 1, contender)) : NAN;
        if (!isnan(before))
            fprintf(plot->out,
                    "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\" stroke-width=\"2\"/>\n",
                    plot_x(plot, i - 1), before, plot_x(plot, i), y, colour);
        fprintf(plot->out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\" fill=\"%s\"/>\n",
                plot_x(plot, i), y, colour);
        any = true;
    }
    return any;
}

void chart_lines(FILE *out, const struct session *session, const struct scenario *const *scenarios,
                 size_t count, enum axis axis, enum metric metric)
{
    struct plot plot = {out, scenarios, count, metric, INFINITY, 0};
    for (size_t i = 0; i < count * session->contender_count; i++) {
        double value = plot_value(&plot, i % count, &session->contenders[i / count]);
        plot.least = fmin(plot.least, value / 1.25);
        plot.most = fmax(plot.most, value * 1.25);
    }
    if (plot.most <= 0)
        return;

    size_t legend_bottom = PLOT_TOP + session->contender_count * LINE;
    begin_chart(out, scenarios[0], metric, PLOT_LEFT,
                (legend_bottom > PLOT_BOTTOM ? legend_bottom : PLOT_BOTTOM) + LINE + 8);
    put_grid(&plot);
    for (size_t i = 0; i < count; i += count / 9 + 1) {
        struct line label = setting_value(axis, &scenarios[i]->settings[axis]);
        if (axis == AXIS_LOAD)
            label = line_of("%s/s", quantity_rounded(scenarios[i]->rate, UNIT_COUNT).text);
        svg_label(out, plot_x(&plot, i), PLOT_BOTTOM + 14, "middle", label.text);
    }
    int y = PLOT_TOP;
    for (size_t i = 0; i < session->contender_count; i++) {
        const struct contender *contender = &session->contenders[i];
        const char *colour = contender_colour(session, contender);
        if (!put_line(&plot, contender, colour))
            continue;
        fprintf(out, "<circle cx=\"%d\" cy=\"%d\" r=\"5\" fill=\"%s\"/>\n", PLOT_RIGHT + 18, y,
                colour);
        svg_label(out, PLOT_RIGHT + 30, y, "start", short_name(contender).text);
        y += LINE;
    }
    fputs("</svg>\n", out);
}
