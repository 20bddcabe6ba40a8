/* Runs the driver from seeds. ROTA_TEST_SEED is the first, and ROTA_TEST_RUNS says how many.
 * Many thousands also need CK_TIMEOUT_MULTIPLIER. */
#include "config.h"

#include "driver.h"
#include "tests/support/harness.h"

#ifdef HAVE_OPENSSL
#include "tests/support/certificates.h"

#include <rota-tls.h>
#endif

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_RUNS = 400, LONGEST_RUN_S = 25 };
/* A slow machine makes fewer of the default runs, so as to stay within the time limit. */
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

static void drive_seeds(struct filters filters)
{
    uint64_t first = setting("ROTA_TEST_SEED", 1);
    uint64_t runs = setting("ROTA_TEST_RUNS", DEFAULT_RUNS);
    int64_t end = getenv("ROTA_TEST_RUNS") ? INT64_MAX : monotonic_ns() + DEFAULT_TIME;
    signal(SIGALRM, on_alarm);
    for (uint64_t seed = first; seed < first + runs && monotonic_ns() < end; seed++) {
        /* Check then names the seed, even after a crash. */
        static char place[32];
        snprintf(place, sizeof place, "seed %" PRIu64, seed);
        _mark_point(place, 0);
        choose_from_seed(seed);
        alarm(LONGEST_RUN_S);
        drive(filters);
    }
    alarm(0);
}

START_TEST(random_calls_keep_every_promise)
{
    struct filters filters = {0};
    free_loop();
#ifdef HAVE_OPENSSL
    const struct certificate *authority = new_certificate(NULL, NULL, 0);
    const struct certificate *leaf = new_certificate(authority, "DNS:a.test", 0);
    rota_tls_options client = {.trust_file = authority->file,
                               .server_name = "a.test",
                               .handshake_timeout = rota_forever()};
    rota_tls_options server = {{leaf->file}, .handshake_timeout = rota_forever()};
    ck_ok(rota_tls_client(&client, &filters.client));
    ck_ok(rota_tls_server(&server, &filters.server));
#endif
    drive_seeds(filters);
    stop_driving();
#ifdef HAVE_OPENSSL
    rota_tls_free(filters.client);
    rota_tls_free(filters.server);
#endif
    ck_assert_uint_eq(bytes_allocated(), 0);
}
END_TEST

void add_tests(void)
{
    add_test(random_calls_keep_every_promise);
}
