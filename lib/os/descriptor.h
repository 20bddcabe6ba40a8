/* The descriptors that streams, listeners and UDP sockets own, and their flags.
 *
 * O_NONBLOCK belongs to an open file, which copies of a descriptor share, in this process and in
 * others. So the flag of a descriptor from elsewhere is not trusted, and is changed only where the
 * system has no other way not to wait. Failures are negative errnos. All are safe from any thread.
 */
#ifndef ROTA_OS_DESCRIPTOR_H
#define ROTA_OS_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/uio.h>

/* Records that an object of some loop's owns `fd`; -EEXIST if one does already. */
int rota__descriptor_claim(int fd);
/* Makes a claimed descriptor from elsewhere close-on-exec, unless it is a standard stream. */
void rota__descriptor_take_over(int fd, bool is_socket);
/* Ends the claim, and undoes any change to the shared flag. */
void rota__descriptor_release(int fd);
/* Releases it and closes it. */
void rota__descriptor_close(int fd);

/* O_RDONLY, O_WRONLY or O_RDWR. Both ends of a pipe are open both ways on FreeBSD and OpenBSD.
 * Where the ends can be told apart, this gives the one direction that pipe(2) means each for. */
int rota__descriptor_direction(int fd);

/* A non-blocking descriptor for the same pipe or terminal, whose flags nobody shares. */
int rota__descriptor_reopen(int fd);
bool rota__descriptor_is_blocking(int fd);
/* For accept(2), which has no way of its own not to wait. This lasts until the release. */
void rota__descriptor_unblock(int fd);
/* Whether the socket is a standard stream, or is also open under one of the lowest numbers. No
 * system tells whether other copies exist. */
bool rota__socket_has_copy(int fd);
/* Whether it is descriptor 0, 1 or 2, or a copy of one of those. */
bool rota__socket_is_standard_stream(int fd);

/* How many more descriptors the process may open, counted no further than `enough`. */
size_t rota__descriptors_free(size_t enough);

/* For what is not a socket. These never wait, even if `shared` and someone has made `fd` blocking.
 * They return as readv(2) and writev(2) do, and a terminal that has hung up reads as the end. */
ssize_t rota__descriptor_read(int fd, bool shared, const struct iovec *vector);
ssize_t rota__descriptor_write(int fd, bool shared, const struct iovec *vectors, int count);

#endif
