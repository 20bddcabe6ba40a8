/* A TCP proxy: proxy PORT HOST UPSTREAM_PORT */
#include "serve.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void report(rota_stream upstream, int status, size_t unsent, void *address)
{
    (void)upstream, (void)unsent;
    /* -ECONNABORTED only passes on a failure of the client's. */
    if (status < 0 && status != -ECONNABORTED)
        fprintf(stderr, "proxy: %s: %s\n", (const char *)address, rota_strerror(status));
}

/* The pipes carry backpressure, half-closes and resets, and close both streams at the end. */
static void forward(rota_stream client, void *address)
{
    rota_stream upstream = {0};
    rota_stream_options options = {.on_close = report};
    int error = rota_connect(client.loop, address, &options, address, &upstream);
    if (!error)
        error = rota_stream_pipe(client, upstream, NULL, NULL);
    if (!error)
        error = rota_stream_pipe(upstream, client, NULL, NULL);
    if (error) {
        report(upstream, error, 0, address);
        rota_stream_abort(upstream);
        rota_stream_abort(client);
    }
}

static bool is_port(const char *text)
{
    char *end;
    long port = strtol(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && port >= 1 && port <= 65535;
}

int main(int argc, char **argv)
{
    if (argc != 4 || !argv[2][0] || !is_port(argv[3])) {
        fprintf(stderr, "usage: proxy PORT HOST UPSTREAM_PORT\n");
        return 2;
    }
    char upstream[300];
    bool bare_ipv6 = strchr(argv[2], ':') && argv[2][0] != '[';
    snprintf(upstream, sizeof upstream, bare_ipv6 ? "[%s]:%s" : "%s:%s", argv[2], argv[3]);
    /* A pipe holds a bounded amount. The timeout frees the descriptors of a silent pair. */
    rota_listener_options options = {
        .stream = {.on_open = forward, .idle_timeout = rota_seconds(600)}};
    return serve("proxy", argv[1], &options, upstream);
}
