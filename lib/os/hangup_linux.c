/* A hang-up set on Linux is a private epoll set. */
#include "os/hangup.h"
#include "os/system.h"

#include <sys/epoll.h>

int rota__hangups_open(void)
{
    return checked(epoll_create1(EPOLL_CLOEXEC));
}

int rota__hangups_add(int set, int socket, void *tag)
{
    struct epoll_event event = {.events = EPOLLRDHUP | EPOLLET, .data.ptr = tag};
    return checked(epoll_ctl(set, EPOLL_CTL_ADD, socket, &event));
}

void rota__hangups_remove(int set, int socket)
{
    epoll_ctl(set, EPOLL_CTL_DEL, socket, NULL);
}

size_t rota__hangups_read(int set, void *tags[HANGUP_BATCH])
{
    struct epoll_event events[HANGUP_BATCH];
    int count = epoll_wait(set, events, HANGUP_BATCH, 0);
    size_t stored = 0;
    for (int i = 0; i < count; i++) {
        /* EPOLLERR alone may be only a report, such as a timestamp. */
        if (events[i].events & (EPOLLRDHUP | EPOLLHUP))
            tags[stored++] = events[i].data.ptr;
    }
    return stored;
}
