/* The start-up and shutdown that the one-loop servers share. */
#ifndef EXAMPLES_SERVE_H
#define EXAMPLES_SERVE_H

#include <rota.h>

#include <stdio.h>

struct server {
    char address[64];
    const rota_listener_options *options;
    void *arg;
    rota_listener listener;
};

static inline void stop_serving(rota_loop *loop, void *listener)
{
    (void)loop;
    rota_listener_shutdown(*(rota_listener *)listener, rota_seconds(1));
}

static inline int start_serving(rota_loop *loop, void *arg)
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

/* Serves on 127.0.0.1 until SIGINT or SIGTERM. Returns an exit status. */
static inline int serve(const char *name, const char *port, const rota_listener_options *options,
                        void *arg)
{
    struct server server = {.options = options, .arg = arg};
    snprintf(server.address, sizeof server.address, "127.0.0.1:%s", port);
    int error = rota_main(NULL, start_serving, &server);
    if (error)
        fprintf(stderr, "%s: %s: %s\n", name, server.address, rota_strerror(error));
    return error ? 1 : 0;
}

#endif
