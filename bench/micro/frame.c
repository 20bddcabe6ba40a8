/* The list of cases, and one measurement. */
#include "frame.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

static struct micro_trial *trials;

struct micro_trial *micro_trials(void)
{
    return trials;
}

static bool comes_before(const struct micro_trial *a, const struct micro_trial *b)
{
    int order = strcmp(a->definition->workload, b->definition->workload);
    if (order)
        return order < 0;
    return a->arg != b->arg ? a->arg < b->arg : a->backend && !b->backend;
}

static void add_trial(const struct micro_case *definition, int64_t arg, const char *backend)
{
    struct micro_trial *trial = calloc(1, sizeof *trial);
    MICRO_CHECK(trial);
    trial->definition = definition;
    trial->arg = arg;
    trial->backend = backend;
    /* A precision of 0 prints nothing for the value 0. */
    snprintf(trial->row, sizeof trial->row, "%s%s%.0" PRId64, definition->workload, arg ? "/" : "",
             arg);
    snprintf(trial->column, sizeof trial->column, "%s%s%s%s%s",
             backend ? "rota" : definition->rival, definition->variant ? "-" : "",
             definition->variant ? definition->variant : "", definition->every_backend ? ":" : "",
             definition->every_backend ? backend : "");
    struct micro_trial **link = &trials;
    while (*link && !comes_before(trial, *link))
        link = &(*link)->next;
    trial->next = *link;
    *link = trial;
}

static void add_each_arg(const struct micro_case *definition, const char *backend)
{
    for (size_t i = 0; i == 0 || (i < MICRO_MAX_ARGS && definition->args[i]); i++)
        add_trial(definition, definition->args[i], backend);
}

static bool is_available(const char *backend)
{
    const char *only = getenv("ROTA_BACKEND");
    rota_loop *loop;
    if ((only && *only && strcasecmp(only, backend) != 0) ||
        rota_loop_new(&(rota_loop_options){.backend = backend}, &loop) != 0)
        return false;
    rota_loop_free(loop);
    return true;
}

void micro_add(const struct micro_case *definition)
{
    MICRO_CHECK(definition->workload &&
                !!definition->run + !!definition->script + !!definition->peer == 1);
    if (definition->rival) {
        MICRO_CHECK(!definition->every_backend);
        add_each_arg(definition, NULL);
        return;
    }
    const char *backend;
    for (size_t i = 0; (backend = rota_backend_name(i)) != NULL; i++) {
        if (!is_available(backend))
            continue;
        add_each_arg(definition, backend);
        if (!definition->every_backend)
            break;
    }
}

static struct micro measure_here(const struct micro_trial *trial, int64_t iterations)
{
    struct micro run = {.iterations = iterations, .arg = trial->arg, .items = 1};
    if (trial->backend) {
        setenv("ROTA_BACKEND", trial->backend, 1);
        MICRO_CHECK(rota_loop_new(NULL, &run.loop) == 0);
    }
    trial->definition->run(&run);
    rota_loop_free(run.loop);
    run.loop = NULL;
    MICRO_CHECK(run.skipped || run.elapsed_ns > 0);
    return run;
}

bool micro_runs_outside(const struct micro_case *definition)
{
    return !definition->run || definition->own_process;
}

struct micro micro_measure(const struct micro_trial *trial, int64_t iterations)
{
    return micro_runs_outside(trial->definition) ? micro_measure_outside(trial)
                                                 : measure_here(trial, iterations);
}

double micro_figure(const struct micro *run)
{
    return run->elapsed_ns / (double)(run->iterations * run->items);
}

int micro_print_figure(const char *row, const char *column)
{
    const struct micro_trial *trial = trials;
    while (trial && (strcmp(trial->row, row) != 0 || strcmp(trial->column, column) != 0))
        trial = trial->next;
    MICRO_CHECK(trial && trial->definition->own_process);
    struct micro run = measure_here(trial, 1);
    printf("%f\n", micro_figure(&run));
    return 0;
}

int64_t micro_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void micro_start(struct micro *run)
{
    run->started_ns = micro_now_ns();
}

void micro_stop(struct micro *run)
{
    run->elapsed_ns += (double)(micro_now_ns() - run->started_ns);
}

void micro_set_figure(struct micro *run, double ns_per_item)
{
    run->elapsed_ns = ns_per_item * (double)(run->iterations * run->items);
}

void micro_skip(struct micro *run, const char *reason)
{
    run->skipped = reason;
}

void micro_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    exit(EXIT_FAILURE);
}
