/* The soak: a server under steady load from a client in another process, with one spike halfway. */
#ifndef TESTS_SOAK_H
#define TESTS_SOAK_H

#include "tests/faults/choices.h"

#include <rota.h>

enum { CONNECTIONS = 10000, SPIKE_CONNECTIONS = 1000 };

struct plan {
    rota_loop_options loop;
    int64_t seconds;
    rota_address_text echo;
    rota_address_text hoard; /* echoes nothing until input ends */
};

static inline rota_duration after_percent(const struct plan *plan, int percent)
{
    return rota_ms(plan->seconds * 10 * percent);
}

/* Each takes a process of its own, and aborts if anything is wrong. The server starts the client.
 */
void run_server(struct plan *plan);
void run_client(const struct plan *plan);

#endif
