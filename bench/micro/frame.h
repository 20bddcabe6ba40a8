/* Between the C side of the microbenchmarks and the shim. */
#ifndef BENCH_MICRO_FRAME_H
#define BENCH_MICRO_FRAME_H

#include "micro.h"

enum { MICRO_MAX_FIGURES = 256 };

/* A case with one of its arguments, on one backend. */
struct micro_trial {
    struct micro_trial *next;
    const struct micro_case *definition;
    int64_t arg;
    const char *backend; /* NULL for a rival */
    char row[96];        /* workload/argument */
    char column[64];     /* who does it */
    double figures[MICRO_MAX_FIGURES];
    size_t figure_count;
    char failure[sizeof((struct micro *)0)->failure]; /* of any repetition, or empty */
};

/* Ordered by workload and argument, with rota before its rivals. */
struct micro_trial *micro_trials(void);
struct micro micro_measure(const struct micro_trial *trial, int64_t iterations);
double micro_figure(const struct micro *run);

/* Whether the case is measured by another process, once for each repetition. */
bool micro_runs_outside(const struct micro_case *definition);
struct micro micro_measure_outside(const struct micro_trial *trial);
/* A case's own process is started as: micro_program MICRO_OWN_PROCESS ROW COLUMN. Its main function
 * returns micro_print_figure(ROW, COLUMN). */
extern const char *micro_program;
#define MICRO_OWN_PROCESS "--own-process"
int micro_print_figure(const char *row, const char *column);

/* Each trial's median and spread, and how many times better rota is than each rival. */
void micro_print_table(void);

#endif
