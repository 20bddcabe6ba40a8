/* The echo server in straight-line code: echo-await PORT */
#include "serve.h"

#include <stdio.h>

/* Each client gets a call of its own, and is closed when that returns. */
static void echo(rota_stream client, void *arg)
{
    (void)arg;
    rota_value chunk;
    /* While a client is not reading its replies, the next read waits. */
    while (rota_await(rota_stream_read(client, 1 << 20), &chunk) > 0) {
        rota_stream_write(client, chunk.data, chunk.size);
        rota_value_free(&chunk);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: echo-await PORT\n");
        return 2;
    }
    rota_listener_options options = {.stream.on_open_async = echo};
    return serve("echo-await", argv[1], &options, NULL);
}
