/* Restarting a server without losing a client. The server starts its program again, passes that its
 * listening sockets, and shuts down once the successor says that it is serving. The sockets never
 * close, so clients that connect meanwhile wait in the backlog. */
#ifndef EXAMPLES_HANDOVER_H
#define EXAMPLES_HANDOVER_H

#include <rota.h>

enum { MOST_SOCKETS = 1024 };

/* In the old server. Runs `argv` with a Unix socket for its standard input. `done` gets the
 * successor's process id once that is serving, or a negative error, after which the group carries
 * on. Gives -EALREADY while another is starting. */
int start_successor(rota_group group, const char *address, const char *const *argv,
                    rota_status_fn *done, void *arg);
/* Ends a successor that is still starting. */
void cancel_successor(void);

/* In the successor. Makes the group serve the sockets, and stores their address. `done` gets 0 when
 * it does, or a negative error. */
int succeed(rota_group group, const rota_listener_options *options, rota_address *address,
            rota_status_fn *done, void *arg);

#endif
