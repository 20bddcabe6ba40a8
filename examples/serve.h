/* The start-up and shutdown that the one-loop servers share. */
#ifndef EXAMPLES_SERVE_H
#define EXAMPLES_SERVE_H

#include <rota.h>

/* Serves on 127.0.0.1 until SIGINT or SIGTERM. Returns an exit status. */
int serve(const char *name, const char *port, const rota_listener_options *options, void *arg);

#endif
