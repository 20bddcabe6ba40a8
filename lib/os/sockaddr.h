/* Socket addresses in the system's own layouts: asking a socket for one, and printing one. */
#ifndef ROTA_OS_SOCKADDR_H
#define ROTA_OS_SOCKADDR_H

#include "rota.h"

#include <netinet/in.h>
#include <sys/un.h>

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

union any_address {
    struct sockaddr_storage storage;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* With getsockname or getpeername. */
int rota__address_of_socket(int fd, bool peer, rota_address *address);

#endif
