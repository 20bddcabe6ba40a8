/* Listening sockets, and the files of those that are bound to a path. */
#ifndef ROTA_NET_LISTENER_SOCKET_H
#define ROTA_NET_LISTENER_SOCKET_H

#include "rota.h"

#include <sys/types.h>

/* Identifies the file that a socket was bound to. All zero if it made none. */
struct socket_file {
    dev_t device;
    ino_t inode;
};

/* Returns a socket that is bound, and stores the address that it took. With `share_port` it does
 * what the reuse_port option does. */
int rota__bound_socket(rota_address *address, const rota_listener_options *options,
                       bool share_port);
/* The same for one that is listening too. */
int rota__listening_socket(rota_address *address, const rota_listener_options *options,
                           bool share_port, struct socket_file *file);
/* Removes the socket's file, if that is still the same one. */
void rota__socket_file_remove(int fd, struct socket_file file);

#endif
