/* Everything that presents a session. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "bench/session.h"

#include <stdio.h>

/* The reports' enumerations are named numbers, such as sizes in pixels, and are meant for
 * arithmetic. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wenum-float-conversion"
#endif

enum { JSON_FORMAT = 1 };

/* judge.c: what the figures mean. */

/* What the scenario's contenders are ranked by. */
enum metric scenario_headline(const struct scenario *scenario);
/* The best peer, or without peers rota's last backend; NULL if there is nothing to compare. */
const struct result *reference_of(const struct scenario *scenario);
/* Whether other programs took enough of the time to spoil its throughput and latency. */
bool result_disturbed(const struct result *result);
bool within_noise(const struct session *session, struct figure a, struct figure b);

/* How a result stands to the reference. */
struct standing {
    const struct result *reference; /* NULL if there is nothing to compare with */
    double ratio;                   /* above 1 is better; may be NaN */
    bool within_noise;
    bool client_limited;
};

struct standing standing_of(const struct session *session, const struct scenario *scenario,
                            const struct result *result);

/* row.c */

struct line metric_heading(const struct scenario *scenario, enum metric metric);
struct line ratio_text(double ratio);
/* "4.51 us", and for the headline "4.51 us ± 2%". */
struct line figure_cell(const struct session *session, const struct scenario *scenario,
                        const struct result *result, enum metric metric);

/* A table's cells: the name, the metrics and the ratio. */
enum { MAX_COLUMNS = METRICS + 2 };
struct row {
    struct line cells[MAX_COLUMNS];
    size_t count;
    struct line remarks;
};

/* Row 0 is the heading, and the results follow. */
struct row scenario_row(const struct session *session, const struct scenario *scenario,
                        size_t index);

/* summary.c: the lines at the top and the end of a report. */

/* The machine, or the two machines and the network. */
struct setup {
    size_t count;
    struct line lines[3];
};

struct setup session_setup(const struct session *session);
struct line session_versions(const struct session *session);
struct line contender_absence(const struct contender *contender);
struct line session_method(const struct session *session);
struct line session_uncounted(const struct session *session);

/* verdict.c: which backend to use, and why; empty if none was measured. */
struct line session_verdict(const struct session *session);

/* table.c */
void table_begin(FILE *out, const struct session *session);
void table_scenario(FILE *out, const struct session *session, const struct scenario *scenario);
void table_end(FILE *out, const struct session *session);

/* progress.c: a bar on standard error, if that is a terminal. */
void progress_step(const struct session *session, const struct scenario *scenario);
void progress_clear(void);

/* save.c: the files that the options ask for. */

/* Finds out before the run, without disturbing them, whether they can be written afterwards. */
bool can_save_all(const struct options *options, struct line *problem);
bool saved_to_stdout(const struct options *options);
/* A failure does not keep the others from being saved. */
bool save_all(const struct options *options, const struct session *session, struct line *problem);

/* json.c */
void json_write(FILE *out, const struct session *session);

/* html.c */
void html_write(FILE *out, const struct session *session);

/* svg.c: what the charts and the page share. */

/* Escapes it, for an element's content or an attribute. */
void markup_text(FILE *out, const char *text);
/* `y` is the middle of the line. */
void svg_label(FILE *out, double x, double y, const char *anchor, const char *text);
const char *contender_colour(const struct session *session, const struct contender *contender);

/* overview.c: the chart at the top of the page, and the --svg file, which has the charts of
 * percentiles beneath it. */
void overview_write(FILE *out, const struct session *session);
void overview_write_with_percentiles(FILE *out, const struct session *session);

/* chart.c: the other charts. */

/* One bar for each contender. */
void chart_bars(FILE *out, const struct session *session, const struct scenario *scenario);
/* One line for each contender, across `count` scenarios that differ in `axis`. */
void chart_lines(FILE *out, const struct session *session, const struct scenario *const *scenarios,
                 size_t count, enum axis axis, enum metric metric);
/* One line for each contender, from its median latency to its longest. Only a scenario that is
 * ranked by latency has this chart; for any other, its height is 0. */
void chart_percentiles(FILE *out, const struct session *session, const struct scenario *scenario);
size_t chart_percentiles_height(const struct session *session, const struct scenario *scenario);

/* compare.c. Returns the exit status: 0, 1 for a regression, or 2 with `*problem` set. */
int compare_files(FILE *out, const struct options *options, struct line *problem);

#endif
