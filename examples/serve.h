/* The start-up that the one-loop servers share. echo.c spells it out. */
#ifndef EXAMPLES_SERVE_H
#define EXAMPLES_SERVE_H

#include <rota.h>

#include <stdio.h>

/* Serves on 127.0.0.1 until that fails. Returns an exit status. */
static inline int serve(const char *name, const char *port, const rota_listener_options *options,
                        void *arg)
{
    char address[64];
    snprintf(address, sizeof address, "127.0.0.1:%s", port);
    rota_loop *loop = NULL;
    int error = rota_loop_new(NULL, &loop);
    if (!error)
        error = rota_listen(loop, address, options, arg, NULL);
    if (!error) {
        puts("ready");
        fflush(stdout);
        error = rota_loop_run(loop);
    }
    if (error)
        fprintf(stderr, "%s: %s: %s\n", name, address, rota_strerror(error));
    rota_loop_free(loop);
    return error ? 1 : 0;
}

#endif
