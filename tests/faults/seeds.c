#include "driver.h"
#include "tests/support/harness.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_RUN_S = 25 };
#define DEFAULT_TIME rota_seconds(3).ns

static uint64_t setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static void on_alarm(int number)
{
    (void)number;
    static const char message[] = "expected the loop's thread not to block\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

void for_each_seed(uint64_t default_runs, void (*body)(uint64_t seed))
{
    uint64_t first = setting("ROTA_TEST_SEED", 1);
    uint64_t runs = setting("ROTA_TEST_RUNS", default_runs);
    int64_t end = getenv("ROTA_TEST_RUNS") ? INT64_MAX : monotonic_ns() + DEFAULT_TIME;
    signal(SIGALRM, on_alarm);
    for (uint64_t seed = first; seed < first + runs && monotonic_ns() < end; seed++) {
        /* Check then names the seed, even after a crash. */
        static char place[32];
        snprintf(place, sizeof place, "seed %" PRIu64, seed);
        _mark_point(place, 0);
        alarm(LONGEST_RUN_S);
        body(seed);
    }
    alarm(0);
}
