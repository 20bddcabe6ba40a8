#include "faulty_poller.h"

#ifdef HAVE_EPOLL

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>

static bool is_pipe_with_no_reader(int fd)
{
    struct stat status;
    struct pollfd entry = {fd, POLLOUT, 0};
    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) && poll(&entry, 1, 0) > 0 &&
           entry.revents & POLLERR;
}

static int faulty_open(struct poller *poller, const char **step)
{
    return rota__epoll.open(poller, step);
}

static int faulty_change(struct poller *poller, int fd, int current, int wanted)
{
    if (wanted & ~current & ROTA_WRITABLE && is_pipe_with_no_reader(fd))
        return -EPIPE;
    return rota__epoll.change(poller, fd, current, wanted);
}

static int faulty_wait(struct poller *poller, int64_t deadline, struct poller_event *events)
{
    int count = rota__epoll.wait(poller, deadline, events);
    for (struct poller_event *event = events; event < events + count; event++) {
        event->is_final = event->events & ROTA_HANGUP && is_pipe_with_no_reader(event->fd);
        if (event->is_final)
            rota__epoll.change(poller, event->fd, ROTA_WRITABLE, 0);
    }
    return count;
}

static void faulty_wake(struct poller *poller)
{
    rota__epoll.wake(poller);
}

const struct poller_calls faulty_poller = {faulty_open, faulty_change, faulty_wait, faulty_wake,
                                           .survives_fork = true};

#endif
