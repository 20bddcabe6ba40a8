/* The tables on standard output. */
#include "bench/report/report.h"

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void print_row(FILE *out, const struct row *row, const int *widths)
{
    for (size_t i = 0; i < row->count; i++) {
        const char *text = row->cells[i].text;
        int padding = widths[i] - width_of(text);
        if (i == 0)
            fprintf(out, "  %s%*s", text, padding, "");
        else if (widths[i])
            fprintf(out, "  %*s%s", padding, "", text);
    }
    fprintf(out, "%s%s\n", *row->remarks.text ? "  " : "", row->remarks.text);
}

void table_scenario(FILE *out, const struct session *session, const struct scenario *scenario)
{
    fprintf(out, "\n%s\n", scenario->title.text);
    if (*scenario->skipped.text) {
        fprintf(out, "  skipped: %s\n", scenario->skipped.text);
        return;
    }
    int widths[MAX_COLUMNS] = {0};
    for (size_t index = 0; index <= scenario->result_count; index++) {
        struct row row = scenario_row(session, scenario, index);
        for (size_t i = 0; i < row.count; i++)
            if (width_of(row.cells[i].text) > widths[i])
                widths[i] = width_of(row.cells[i].text);
    }
    for (size_t index = 0; index <= scenario->result_count; index++) {
        struct row row = scenario_row(session, scenario, index);
        print_row(out, &row, widths);
    }
    fflush(out);
}

void table_begin(FILE *out, const struct session *session)
{
    struct setup setup = session_setup(session);
    for (size_t i = 0; i < setup.count; i++)
        fprintf(out, "%s\n", setup.lines[i].text);
    fprintf(out, "%s\n%s\n", session_versions(session).text, session_method(session).text);
    for (size_t i = 0; i < session->contender_count; i++)
        if (*session->contenders[i].unavailable.text)
            fprintf(out, "%s\n", contender_absence(&session->contenders[i]).text);
    fflush(out);
}

void table_end(FILE *out, const struct session *session)
{
    if (*session->syscalls_unavailable.text)
        fprintf(out, "\n%s\n", session_uncounted(session).text);
    struct line verdict = session_verdict(session);
    if (*verdict.text)
        fprintf(out, "\n%s\n", verdict.text);
}
