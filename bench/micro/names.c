/* Look-ups and connecting by name. The mock name server runs in the same loop, so its time is
 * included. */
#include "micro.h"
#include "tests/support/name_server.h"

#include <stdio.h>

static int64_t started;
static int64_t finished;
static int64_t total;
static char target[64];

static bool serve(struct micro *run)
{
    static const struct host hosts[] = {{"host.test", {"127.0.0.1"}}, {0}};
    MICRO_CHECK(name_server_start(run->loop, hosts) == 0);
    rota_lookup_options options = {.servers = name_server.address.text, .no_hosts_file = true};
    if (rota_lookup_configure(run->loop, &options) != 0)
        micro_skip(run, "built without c-ares");
    started = finished = 0;
    return !run->skipped;
}

static void look_up(rota_loop *loop);

static void found(rota_loop *loop, int status, const rota_address *addresses, size_t count,
                  void *arg)
{
    (void)arg;
    MICRO_CHECK(status == 0 && count == 1 && rota_address_port(addresses) == 80);
    finished++;
    if (started < total)
        look_up(loop);
}

static void look_up(rota_loop *loop)
{
    started++;
    MICRO_CHECK(rota_lookup_start(loop, "host.test:80", AF_INET, found, NULL, NULL) == 0);
}

/* The argument is how many are under way at once. */
static void lookups(struct micro *run)
{
    if (!serve(run))
        return;
    run->items = run->arg;
    total = run->iterations * run->items;
    micro_start(run);
    while (started < run->arg)
        look_up(run->loop);
    MICRO_CHECK(rota_loop_run(run->loop) == 0 && finished == total);
    micro_stop(run);
}

static void reset(rota_stream stream, void *arg)
{
    (void)arg;
    finished++;
    MICRO_CHECK(rota_stream_abort(stream) == 0);
}

static void expect_reset(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)status, (void)unsent, (void)arg;
    MICRO_CHECK(finished == started);
}

static size_t discard(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)arg;
    return size;
}

static void connections(struct micro *run, const char *host)
{
    if (!serve(run))
        return;
    rota_listener listener;
    rota_address address;
    rota_listener_options accepting = {.stream.on_data = discard};
    MICRO_CHECK(rota_listen(run->loop, "127.0.0.1:0", &accepting, NULL, &listener) == 0);
    MICRO_CHECK(rota_listener_address(listener, &address) == 0 &&
                rota_listener_unref(listener) == 0);
    snprintf(target, sizeof target, "%s:%d", host, rota_address_port(&address));
    rota_stream_options options = {.on_open = reset, .on_close = expect_reset};
    micro_start(run);
    while (started < run->iterations) {
        started++;
        MICRO_CHECK(rota_connect(run->loop, target, &options, NULL, NULL) == 0);
        MICRO_CHECK(rota_loop_run(run->loop) == 0);
    }
    micro_stop(run);
}

static void by_number(struct micro *run)
{
    connections(run, "127.0.0.1");
}

static void by_localhost(struct micro *run)
{
    connections(run, "localhost");
}

static void by_name(struct micro *run)
{
    connections(run, "host.test");
}

MICRO_CASE(.workload = "names/lookup", .run = lookups, .args = {1, 64}, .every_backend = true);
MICRO_CASE(.workload = "names/connect-number", .run = by_number, .every_backend = true);
MICRO_CASE(.workload = "names/connect-localhost", .run = by_localhost, .every_backend = true);
MICRO_CASE(.workload = "names/connect-dns", .run = by_name, .every_backend = true);
