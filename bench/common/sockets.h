/* Sockets that are made alike on every system. All are closed on exec. */
#ifndef BENCH_SOCKETS_H
#define BENCH_SOCKETS_H

#include <sys/socket.h>

/* As socket(2), socketpair(2) and accept(2). */
int socket_blocking(int family, int type);
int socket_nonblocking(int family, int type);
int socket_pair(int ends[2]);
int accept_nonblocking(int listener);

/* Gives a UDP socket the room for bursts that rota gives its own, or as much as is allowed. */
void widen_datagram_buffers(int fd);

#endif
