#include "bench/os/poller.h"

#include "bench/common/clock.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

struct poller {
    int epoll;
    int timer; /* its events have no tag */
};

static bool watch(struct poller *poller, int operation, int fd, unsigned interest, void *tag)
{
    struct epoll_event event = {.data.ptr = tag};
    event.events |= interest & POLLER_READ ? EPOLLIN : 0;
    event.events |= interest & POLLER_WRITE ? EPOLLOUT : 0;
    event.events |= interest & POLLER_EDGE ? EPOLLET : 0;
    return epoll_ctl(poller->epoll, operation, fd, &event) == 0;
}

struct poller *poller_new(void)
{
    struct poller *poller = malloc(sizeof *poller);
    if (!poller)
        return NULL;
    poller->epoll = epoll_create1(EPOLL_CLOEXEC);
    poller->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (poller->epoll >= 0 && poller->timer >= 0 &&
        watch(poller, EPOLL_CTL_ADD, poller->timer, POLLER_READ | POLLER_EDGE, NULL))
        return poller;
    poller_free(poller);
    return NULL;
}

void poller_free(struct poller *poller)
{
    if (poller && poller->epoll >= 0)
        close(poller->epoll);
    if (poller && poller->timer >= 0)
        close(poller->timer);
    free(poller);
}

bool poller_add(struct poller *poller, int fd, unsigned interest, void *tag)
{
    return watch(poller, EPOLL_CTL_ADD, fd, interest, tag);
}

bool poller_change(struct poller *poller, int fd, unsigned interest, void *tag)
{
    return watch(poller, EPOLL_CTL_MOD, fd, interest, tag);
}

void poller_wake_at(struct poller *poller, int64_t time)
{
    struct itimerspec next = {.it_value = to_timespec(time)};
    timerfd_settime(poller->timer, TFD_TIMER_ABSTIME, &next, NULL);
}

int poller_wait(struct poller *poller, struct poller_event events[POLLER_EVENTS], int timeout_ms)
{
    struct epoll_event ready[POLLER_EVENTS];
    int count = epoll_wait(poller->epoll, ready, POLLER_EVENTS, timeout_ms);
    int sockets = 0;
    for (int i = 0; i < count; i++)
        if (ready[i].data.ptr)
            events[sockets++] =
                (struct poller_event){ready[i].data.ptr, ready[i].events & ~EPOLLOUT};
    return count < 0 ? -1 : sockets;
}
