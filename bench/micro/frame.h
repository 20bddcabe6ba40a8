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
};

/* Ordered by workload and argument, with rota before its rivals. */
struct micro_trial *micro_trials(void);
struct micro micro_measure(const struct micro_trial *trial, int64_t iterations);
void micro_run_script(const struct micro_case *definition, struct micro *run);
/* Each trial's median and spread, and how many times faster rota is than each rival. */
void micro_print_table(void);

#endif
