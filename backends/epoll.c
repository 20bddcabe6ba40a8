/* The epoll poller. */
#include "backends/readiness.h"
#include "base/clock.h"
#include "os/system.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

/* In place of a descriptor's number. */
enum { WAKE_TAG = -1, TIMER_TAG = -2 };

static int control(const struct poller *poller, int action, int fd, uint32_t events, int tag)
{
    struct epoll_event event = {.events = events, .data.fd = tag};
    ++*poller->system_calls;
    return checked(epoll_ctl(poller->fd, action, fd, &event));
}

static int epoll_open(struct poller *poller, const char **step)
{
    *step = "epoll_create1";
    if ((poller->fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return -errno;
    *step = "eventfd";
    if ((poller->wake_fds[0] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return -errno;
    *step = "timerfd_create";
    if ((poller->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
        return -errno;
    poller->timer_deadline = NEVER;

    /* Edge-triggered, these two never need reading. */
    *step = "epoll_ctl";
    int error = control(poller, EPOLL_CTL_ADD, poller->wake_fds[0], EPOLLIN | EPOLLET, WAKE_TAG);
    return error ? error
                 : control(poller, EPOLL_CTL_ADD, poller->timer_fd, EPOLLIN | EPOLLET, TIMER_TAG);
}

static int epoll_change(struct poller *poller, int fd, int current, int wanted)
{
    uint32_t events = (wanted & ROTA_READABLE ? EPOLLIN | EPOLLRDHUP : 0) |
                      (wanted & ROTA_WRITABLE ? EPOLLOUT : 0);
    /* An empty mask would go on reporting a hang-up. */
    if (!events)
        return control(poller, EPOLL_CTL_DEL, fd, 0, fd);
    int error = current ? control(poller, EPOLL_CTL_MOD, fd, events, fd) : -ENOENT;
    return error == -ENOENT ? control(poller, EPOLL_CTL_ADD, fd, events, fd) : error;
}

static uint8_t translate(uint32_t events)
{
    if (events & (EPOLLERR | EPOLLHUP))
        return ROTA_READABLE | ROTA_WRITABLE | ROTA_HANGUP;
    return (uint8_t)((events & EPOLLIN ? ROTA_READABLE : 0) |
                     (events & EPOLLOUT ? ROTA_WRITABLE : 0) |
                     (events & EPOLLRDHUP ? ROTA_HANGUP : 0));
}

/* A timerfd, unlike epoll's own timeout, has neither millisecond rounding nor slack. It is only
 * ever brought forward, so a busy loop does not pay to set it at every wait. */
static int wake_by(struct poller *poller, int64_t deadline)
{
    if (deadline >= poller->timer_deadline)
        return 0;
    struct itimerspec setting = {.it_value = to_timespec(deadline)};
    ++*poller->system_calls;
    if (timerfd_settime(poller->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL) < 0)
        return -errno;
    poller->timer_deadline = deadline;
    return 0;
}

static int epoll_collect(struct poller *poller, int64_t deadline, struct poller_event *events)
{
    struct epoll_event raw[POLLER_BATCH];
    for (;;) {
        ++*poller->system_calls;
        int error = deadline ? wake_by(poller, deadline) : 0;
        int count = error < 0
                        ? error
                        : checked(epoll_wait(poller->fd, raw, POLLER_BATCH, deadline ? -1 : 0));
        if (count < 0)
            return count;

        int stored = 0;
        bool rang_early = false;
        for (int i = 0; i < count; i++) {
            if (raw[i].data.fd >= 0) {
                events[stored++] =
                    (struct poller_event){raw[i].data.fd, translate(raw[i].events), 0};
            } else if (raw[i].data.fd == TIMER_TAG) {
                rang_early = poller->timer_deadline < deadline;
                poller->timer_deadline = NEVER;
            }
        }
        if (count > 1 || !rang_early)
            return stored;
    }
}

static void epoll_wake(struct poller *poller)
{
    eventfd_write(poller->wake_fds[0], 1);
}

const struct poller_calls rota__epoll = {
    .open = epoll_open,
    .change = epoll_change,
    .wait = epoll_collect,
    .wake = epoll_wake,
    .survives_fork = true,
};
