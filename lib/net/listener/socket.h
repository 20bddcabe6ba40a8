/* Listening sockets, and the files of those that are bound to a path. */
#ifndef ROTA_NET_LISTENER_SOCKET_H
#define ROTA_NET_LISTENER_SOCKET_H

#include "rota.h"

#include <sys/types.h>

/* The file that a socket was bound to. All zero if it made none. */
struct socket_file {
    char *path; /* absolute, since the program may change directory; from malloc */
    dev_t device;
    ino_t inode;
};

/* Returns a socket that is bound, and stores the address that it took. `arg` is for the options'
 * configure_socket. With `share_port` it does what the reuse_port option does. */
int rota__bound_socket(rota_address *address, const rota_listener_options *options, void *arg,
                       bool share_port);
/* The same for one that is listening too. */
int rota__listening_socket(rota_address *address, const rota_listener_options *options, void *arg,
                           bool share_port, struct socket_file *file);
/* Checks that a socket from elsewhere is listening, and claims it. */
int rota__listening_socket_claim(int fd);
/* Removes the file, if that is still the same one, and forgets it. */
void rota__socket_file_remove(struct socket_file *file);
void rota__socket_file_forget(struct socket_file *file);

#endif
