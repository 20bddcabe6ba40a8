/* The descriptor that a host loop polls.
 *
 * The ring's own descriptor will not do: it wakes a poller only after an RCU grace period, which is
 * 10 to 20 ms on Linux 7.3. So a loop that has a host does all of its waiting in the set, and
 * leaves files to the pool. The host polls an epoll set that holds that one, and the ring for the
 * sake of requests that were made earlier.
 */
#include "backends/uring/ring.h"
#include "backends/uring/set.h"
#include "os/system.h"

#include <sys/epoll.h>
#include <unistd.h>

static int include(int host_fd, int fd)
{
    return checked(epoll_ctl(host_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN}));
}

int rota__uring_host_fd(struct backend *backend)
{
    struct uring *self = uring_of(backend);
    if (has_host(self))
        return self->host_fd;
    int error = rota__set_open(self);
    int fd = error ? error : checked(epoll_create1(EPOLL_CLOEXEC));
    if (fd < 0)
        return fd;
    error = include(fd, rota__readiness.host_fd(self->set.backend));
    if (!error)
        error = include(fd, self->ring.ring_fd);
    if (error) {
        close(fd);
        return error;
    }
    self->host_fd = fd;
    return fd;
}
