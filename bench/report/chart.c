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

static struct line caption_of(const struct scenario *scenario, enum metric metric)
{
    return line_of("%s (%s is better)", metric_heading(scenario, metric).text,
                   metrics[metric].more_is_better ? "more" : "less");
}

static void begin_chart(FILE *out, struct line caption, int left, size_t height)
{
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

    begin_chart(out, caption_of(scenario, metric), BAR_LEFT,
                (scenario->result_count + 1) * LINE + 8);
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

/* Values run up a logarithmic axis; columns are spaced evenly along the other. */
struct plot {
    FILE *out;
    const struct session *session;
    struct column {
        const struct scenario *scenario;
        enum metric metric;
        struct line label;
    } columns[MAX_SWEEP];
    size_t count;
    double least, most;
    size_t height; /* 0 if there is nothing to plot */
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
    const struct scenario *scenario = plot->columns[index].scenario;
    for (size_t i = 0; i < scenario->result_count; i++) {
        double value = scenario->results[i].figures[plot->columns[index].metric].median;
        if (scenario->results[i].contender == contender && value > 0)
            return value;
    }
    return NAN;
}

static void lay_out(struct plot *plot)
{
    size_t lines = 0;
    plot->least = INFINITY;
    for (size_t i = 0; i < plot->session->contender_count; i++) {
        bool any = false;
        for (size_t column = 0; column < plot->count; column++) {
            double value = plot_value(plot, column, &plot->session->contenders[i]);
            plot->least = fmin(plot->least, value / 1.25);
            plot->most = fmax(plot->most, value * 1.25);
            any |= !isnan(value);
        }
        lines += any;
    }
    size_t legend_bottom = PLOT_TOP + lines * LINE;
    if (lines)
        plot->height = (legend_bottom > PLOT_BOTTOM ? legend_bottom : PLOT_BOTTOM) + LINE + 8;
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
                      quantity_rounded(value, metrics[plot->columns[0].metric].unit).text);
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

static void put_plot(const struct plot *plot, struct line caption)
{
    FILE *out = plot->out;
    const struct session *session = plot->session;
    if (!plot->height)
        return;
    begin_chart(out, caption, PLOT_LEFT, plot->height);
    put_grid(plot);
    for (size_t i = 0; i < plot->count; i += plot->count / 9 + 1)
        svg_label(out, plot_x(plot, i), PLOT_BOTTOM + 14, "middle", plot->columns[i].label.text);
    int y = PLOT_TOP;
    for (size_t i = 0; i < session->contender_count; i++) {
        const struct contender *contender = &session->contenders[i];
        const char *colour = contender_colour(session, contender);
        if (!put_line(plot, contender, colour))
            continue;
        fprintf(out, "<circle cx=\"%d\" cy=\"%d\" r=\"5\" fill=\"%s\"/>\n", PLOT_RIGHT + 18, y,
                colour);
        svg_label(out, PLOT_RIGHT + 30, y, "start", short_name(contender).text);
        y += LINE;
    }
    fputs("</svg>\n", out);
}

void chart_lines(FILE *out, const struct session *session, const struct scenario *const *scenarios,
                 size_t count, enum axis axis, enum metric metric)
{
    struct plot plot = {out, session, .count = count};
    for (size_t i = 0; i < count; i++) {
        struct line label = setting_value(axis, &scenarios[i]->settings[axis]);
        if (axis == AXIS_LOAD)
            label = line_of("%s/s", quantity_rounded(scenarios[i]->rate, UNIT_COUNT).text);
        plot.columns[i] = (struct column){scenarios[i], metric, label};
    }
    lay_out(&plot);
    put_plot(&plot, caption_of(scenarios[0], metric));
}

static void lay_out_percentiles(struct plot *plot, const struct scenario *scenario)
{
    if (!metric_is_latency(scenario_headline(scenario)))
        return;
    for (enum metric metric = 0; metric < METRICS; metric++)
        if (metric_is_latency(metric))
            plot->columns[plot->count++] =
                (struct column){scenario, metric, metric_heading(scenario, metric)};
    lay_out(plot);
}

size_t chart_percentiles_height(const struct session *session, const struct scenario *scenario)
{
    struct plot plot = {.session = session};
    lay_out_percentiles(&plot, scenario);
    return plot.height;
}

void chart_percentiles(FILE *out, const struct session *session, const struct scenario *scenario)
{
    struct plot plot = {out, session};
    lay_out_percentiles(&plot, scenario);
    put_plot(&plot, line_of("%s by percentile (less is better)", scenario_has(scenario, TRAIT_QUIET)
                                                                     ? "the quiet client's latency"
                                                                     : "latency"));
}
