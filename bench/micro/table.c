/* The closing table. */
#include "frame.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double micro_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare);
    return (values[count / 2] + values[(count - 1) / 2]) / 2;
}

static void print_trial(struct micro_trial *trial, const char *label)
{
    printf("%-30s %-22s ", label, trial->column);
    if (*trial->failure) {
        printf("FAILED: %s\n", trial->failure);
        return;
    }
    double median = micro_median(trial->figures, trial->figure_count);
    double range = trial->figures[trial->figure_count - 1] - trial->figures[0];
    printf("%12.1f %-2s %5.0f%%", median, trial->definition->bytes ? "B" : "ns",
           100 * range / median);
    for (struct micro_trial *rival = trial; trial->backend && rival; rival = rival->next) {
        if (!rival->backend && rival->figure_count && strcmp(rival->row, trial->row) == 0)
            printf("  %.2fx %s", micro_median(rival->figures, rival->figure_count) / median,
                   rival->column);
    }
    putchar('\n');
}

void micro_print_table(void)
{
    const char *row = NULL;
    for (struct micro_trial *trial = micro_trials(); trial; trial = trial->next) {
        if (!trial->figure_count && !*trial->failure)
            continue;
        if (!row)
            printf("\n%-30s %-22s %15s %6s  %s\n", "workload", "by", "median", "range",
                   "times as good as");
        print_trial(trial, row && strcmp(row, trial->row) == 0 ? "" : trial->row);
        row = trial->row;
    }
}
