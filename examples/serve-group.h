/* The start-up and shutdown that the servers on a loop group share. */
#ifndef EXAMPLES_SERVE_GROUP_H
#define EXAMPLES_SERVE_GROUP_H

#include <rota.h>

struct service {
    const char *name;
    const char *port;
    const char *threads;      /* NULL for one on each core */
    rota_group_options group; /* all but `loops` and `on_close` */
    rota_listener_options listener;
};

/* Serves on 127.0.0.1 until SIGINT or SIGTERM, and shuts down. Returns an exit status. */
int serve_on_group(struct service service);

#endif
