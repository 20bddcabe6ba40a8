/* Binding a TCP socket that is to listen. */
#ifndef ROTA_OS_BIND_H
#define ROTA_OS_BIND_H

#include "rota.h"

/* For a socket that has SO_REUSEADDR. An earlier server's connections are no obstacle, but a
 * listener on an overlapping address, such as the wildcard, gives -EADDRINUSE. */
int rota__bind_to_listen(int fd, const rota_address *address);

#endif
