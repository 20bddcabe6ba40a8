#include "bench/common/sockets.h"

#include <fcntl.h>
#include <stddef.h>

static int with_flags(int fd, int status_flags)
{
    if (fd >= 0) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        fcntl(fd, F_SETFL, status_flags);
    }
    return fd;
}

int socket_blocking(int family, int type)
{
    return with_flags(socket(family, type, 0), 0);
}

int socket_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return -1;
    with_flags(ends[0], 0);
    with_flags(ends[1], 0);
    return 0;
}

/* These two are called while the clock runs, so they take one system call where they can. */

int socket_nonblocking(int family, int type)
{
#ifdef SOCK_NONBLOCK
    return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
#else
    return with_flags(socket(family, type, 0), O_NONBLOCK);
#endif
}

int accept_nonblocking(int listener)
{
#ifdef SOCK_NONBLOCK
    return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
#else
    return with_flags(accept(listener, NULL, NULL), O_NONBLOCK);
#endif
}

/* Linux lowers a size that is over its limit, and the BSDs refuse it. */
static void widen(int fd, int option)
{
    for (int size = 1 << 20; size >= 1 << 16; size /= 2)
        if (setsockopt(fd, SOL_SOCKET, option, &size, sizeof size) == 0)
            return;
}

void widen_datagram_buffers(int fd)
{
    widen(fd, SO_RCVBUF);
    widen(fd, SO_SNDBUF);
}
