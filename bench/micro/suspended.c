/* Many functions that are suspended at once, in a process that has had none before. */
#include "countdown.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static rota_value wait_at_gate(rota_loop *loop, void *gate)
{
    (void)loop;
    micro_remaining -= rota_await(rota_promise_dup(*(rota_promise *)gate), NULL) == 0;
    return (rota_value){0};
}

/* Starts `arg` functions, which all wait for the resolver that is returned. */
static rota_resolver suspend_all(struct micro *run)
{
    rota_resolver opener;
    rota_promise gate = rota_promise_new(run->loop, &opener);
    micro_remaining = run->items = run->arg;
    for (int64_t i = 0; i < run->arg; i++) {
        int error = rota_async_start(run->loop, wait_at_gate, &gate);
        if (error) {
            fprintf(stderr, "only %" PRId64 " started: %s\n", i, rota_strerror(error));
            _Exit(EXIT_FAILURE);
        }
    }
    rota_promise_drop(gate);
    MICRO_CHECK(micro_remaining == run->arg);
    return opener;
}

static void finish_all(struct micro *run, rota_resolver opener)
{
    MICRO_CHECK(rota_promise_resolve(opener, (rota_value){0}) == 0);
    micro_run_to_end(run);
    MICRO_CHECK(micro_remaining == 0);
}

static void cold_start(struct micro *run)
{
    micro_start(run);
    finish_all(run, suspend_all(run));
    micro_stop(run);
}

/* Includes the page tables, which stacks that lie far apart need more of. */
static double resident_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    MICRO_CHECK(status);
    double kib = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "VmRSS:", 6) == 0 || strncmp(line, "VmPTE:", 6) == 0)
            kib += strtod(line + 6, NULL);
    fclose(status);
    return 1024 * kib;
}

static void memory_each(struct micro *run)
{
    double before = resident_bytes();
    rota_resolver opener = suspend_all(run);
    micro_set_figure(run, (resident_bytes() - before) / (double)run->arg);
    finish_all(run, opener);
}

#define MEMORY \
    .workload = "suspended/memory", .run = memory_each, .own_process = true, .bytes = true

MICRO_CASE(.workload = "suspended/cold", .run = cold_start, .own_process = true, .args = {30000});
MICRO_CASE(MEMORY, .args = {30000});
MICRO_CASE(MEMORY, .args = {1000000}, .on_request = true);
