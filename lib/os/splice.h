/* Moving bytes from one socket to another without copying them, by way of a pipe. Only Linux can.
 *
 * The sockets must be non-blocking. Failures are negative errnos. -ENOTSUP means that the system
 * refuses to splice, and that copying may work. Any other but -EAGAIN is the socket's own error,
 * which it will not report again.
 */
#ifndef ROTA_OS_SPLICE_H
#define ROTA_OS_SPLICE_H

#include "os/sigpipe.h"

#include <stdbool.h>
#include <stddef.h>

struct kernel_pipe {
    int fds[2];
    size_t size; /* of what it holds */
};

int rota__kernel_pipe_open(struct kernel_pipe *pipe);
void rota__kernel_pipe_close(struct kernel_pipe *pipe);

/* Fills an empty pipe with up to `limit` bytes, and returns how many. It cannot pass TCP's urgent
 * mark, so after 0 or -EAGAIN only a receive can tell whether there is more. */
int rota__kernel_pipe_receive(struct kernel_pipe *pipe, int socket, size_t limit);
/* Returns how many bytes the socket took, and never raises SIGPIPE. A short count need not mean
 * that the socket is full. */
int rota__kernel_pipe_send(struct kernel_pipe *pipe, int socket);
/* Copies out exactly `size` bytes, which it must hold. */
bool rota__kernel_pipe_read(struct kernel_pipe *pipe, char *buffer, size_t size);

/* Releases the guard of a splice or sendfile of `size` bytes. Returns that call's `result`, or
 * -ECONNRESET if it was a short count that hid a reset. Linux only. */
int rota__transfer_finish(struct sigpipe_guard *guard, int socket, size_t size, int result);

#endif
