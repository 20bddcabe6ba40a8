/* Passes each line on to everybody else, and lets no slow or silent client hold that up:
 * chat PORT */
#include "serve.h"

#include <stdio.h>
#include <string.h>

enum { MAX_CLIENTS = 1024 };

/* A handle stays safe to use when its client has gone, so nothing here needs clearing. */
static rota_stream clients[MAX_CLIENTS];

static void join(rota_stream client, void *arg)
{
    (void)arg;
    rota_stream *slot = clients;
    while (rota_stream_queued(*slot) >= 0) /* max_connections leaves one free */
        slot++;
    *slot = client;
    rota_stream_set_arg(client, slot);
    rota_stream_printf(client, "you are %td\n", slot - clients);
}

static size_t pass_on(rota_stream client, const char *data, size_t size, void *arg)
{
    (void)client;
    const rota_stream *speaker = arg;
    const char *end = memchr(data, '\n', size);
    if (!end)
        return 0;
    size_t length = (size_t)(end + 1 - data);
    for (const rota_stream *slot = clients; slot < clients + MAX_CLIENTS; slot++) {
        if (slot != speaker && rota_stream_printf(*slot, "%td: ", speaker - clients) >= 0)
            rota_stream_write(*slot, data, length);
    }
    return length;
}

static void say_goodbye(rota_stream client, void *arg)
{
    (void)arg;
    rota_stream_printf(client, "goodbye\n");
    rota_stream_close(client);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: chat PORT\n");
        return 2;
    }
    rota_listener_options options = {
        .stream = {.on_open = join,
                   .on_data = pass_on,
                   .on_server_shutdown = say_goodbye,
                   .input_limit = 4096,     /* a line that has yet to end */
                   .output_limit = 1 << 20, /* whoever falls this far behind is dropped */
                   .idle_timeout = rota_seconds(600)},
        .max_connections = MAX_CLIENTS,
    };
    return serve("chat", argv[1], &options, NULL);
}
