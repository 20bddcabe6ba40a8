/* Runs the driver from seeds. ROTA_TEST_SEED is the first, and ROTA_TEST_RUNS says how many.
 * Many thousands also need CK_TIMEOUT_MULTIPLIER. */
#include "config.h"

#include "driver.h"
#include "tests/support/harness.h"

#ifdef HAVE_OPENSSL
#include "tests/support/certificates.h"

#include <rota-tls.h>
#endif

enum { DEFAULT_RUNS = 400 };

static struct filters filters;

static void drive_seed(uint64_t seed)
{
    choose_from_seed(seed);
    drive(filters);
}

START_TEST(random_calls_keep_every_promise)
{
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
    for_each_seed(DEFAULT_RUNS, drive_seed);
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
