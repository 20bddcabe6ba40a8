/* Where a server listens: a port on 127.0.0.1, or the path of a Unix socket. */
#ifndef BENCH_ENDPOINT_H
#define BENCH_ENDPOINT_H

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in ip;
        struct sockaddr_un local;
    };
    socklen_t length;
};

/* `text` is a port number or an absolute path. */
struct endpoint endpoint_from(const char *text);

/* Gives a UDP socket the room for bursts that rota gives its own. */
void widen_datagram_buffers(int fd);

#endif
