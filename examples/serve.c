#include "serve.h"

#include <stdio.h>

struct server {
    char address[64];
    const rota_listener_options *options;
    void *arg;
    rota_listener listener;
};

static void stop_serving(rota_loop *loop, void *listener)
{
    (void)loop;
    rota_listener_shutdown(*(rota_listener *)listener, rota_seconds(1));
}

static int start_serving(rota_loop *loop, void *arg)
{
    struct server *server = arg;
    int error = rota_listen(loop, server->address, server->options, server->arg, &server->listener);
    /* A server with nothing to tell its clients can simply be killed. */
    if (!error && server->options->stream.on_server_shutdown)
        error = rota_on_termination(loop, stop_serving, &server->listener);
    if (!error) {
        puts("ready");
        fflush(stdout);
    }
    return error;
}

int serve(const char *name, const char *port, const rota_listener_options *options, void *arg)
{
    struct server server = {.options = options, .arg = arg};
    snprintf(server.address, sizeof server.address, "127.0.0.1:%s", port);
    int error = rota_main(NULL, start_serving, &server);
    if (error)
        fprintf(stderr, "%s: %s: %s\n", name, server.address, rota_strerror(error));
    return error ? 1 : 0;
}
