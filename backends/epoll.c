/* The epoll poller.
 *
 * A registration belongs to an open file, but can be removed only by its descriptor. A program that
 * closes a watched descriptor while a copy is open therefore leaves an orphan in the set. Whenever
 * that may have happened, the number gets a new generation, which later registrations carry. An
 * event of an earlier generation is an orphan's, and the whole set is then replaced.
 */
#include "backends/readiness.h"
#include "base/clock.h"
#include "base/compiler.h"
#include "os/system.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* An event's tag is a generation above a descriptor's number, or one of these. */
#define WAKE_TAG UINT64_MAX
#define TIMER_TAG (UINT64_MAX - 1)

static uint64_t tag_of(const struct poller *poller, int fd)
{
    uint64_t generation = (size_t)fd < poller->generation_count ? poller->generations[fd] : 0;
    return generation << 32 | (uint32_t)fd;
}

static COLD void start_generation(struct poller *poller, int fd)
{
    size_t count = poller->generation_count;
    if ((size_t)fd >= count) {
        size_t larger = LARGER(2 * count, (size_t)fd + 1);
        uint32_t *table =
            rota__memory_resize(poller->memory, poller->generations, larger * sizeof *table);
        if (!table) {
            poller->needs_new_set = true;
            return;
        }
        memset(table + count, 0, (larger - count) * sizeof *table);
        poller->generations = table;
        poller->generation_count = larger;
    }
    poller->generations[fd]++;
}

static int control(const struct poller *poller, int action, int fd, uint32_t events, uint64_t tag)
{
    struct epoll_event event = {.events = events, .data.u64 = tag};
    ++*poller->system_calls;
    return checked(epoll_ctl(poller->fd, action, fd, &event));
}

static int set_events(const struct poller *poller, int action, int fd, int wanted)
{
    uint32_t events = (wanted & ROTA_READABLE ? EPOLLIN | EPOLLRDHUP : 0) |
                      (wanted & ROTA_WRITABLE ? EPOLLOUT : 0);
    return control(poller, action, fd, events, tag_of(poller, fd));
}

/* Edge-triggered, these two never need reading. */
static int add_wake_and_timer(const struct poller *poller)
{
    int error = control(poller, EPOLL_CTL_ADD, poller->wake_fds[0], EPOLLIN | EPOLLET, WAKE_TAG);
    return error ? error
                 : control(poller, EPOLL_CTL_ADD, poller->timer_fd, EPOLLIN | EPOLLET, TIMER_TAG);
}

static int epoll_open(struct poller *poller, const char **step)
{
    *step = "epoll_create1";
    if ((poller->fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return -errno;
    *step = "eventfd";
    if (poller->wake_fds[0] < 0 &&
        (poller->wake_fds[0] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return -errno;
    *step = "timerfd_create";
    if ((poller->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
        return -errno;
    poller->timer_deadline = NEVER;
    *step = "epoll_ctl";
    return add_wake_and_timer(poller);
}

static int epoll_change(struct poller *poller, int fd, int current, int wanted)
{
    /* An empty mask would go on reporting errors and hang-ups. */
    bool stays = wanted & (OPERATION_EVENTS | POLLER_ERRORS);
    if (current) {
        if (LIKELY(set_events(poller, stays ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, fd, wanted) == 0))
            return 0;
        /* The number is closed, or names another file now. */
        start_generation(poller, fd);
    }
    int error = stays ? set_events(poller, EPOLL_CTL_ADD, fd, wanted) : 0;
    /* An orphan's file is back under its old number. */
    return error == -EEXIST ? set_events(poller, EPOLL_CTL_MOD, fd, wanted) : error;
}

/* Fails only for want of resources. A descriptor that has been closed is left out. */
static int add_all(const struct poller *poller)
{
    int error = add_wake_and_timer(poller);
    for (int fd = 0; !error && fd < rota__readiness_fd_limit(poller); fd++) {
        int events = rota__readiness_events(poller, fd);
        int result = events ? set_events(poller, EPOLL_CTL_ADD, fd, events) : 0;
        error = result == -ENOMEM || result == -ENOSPC ? result : 0;
    }
    return error;
}

static void remove_all(const struct poller *poller)
{
    set_events(poller, EPOLL_CTL_DEL, poller->wake_fds[0], 0);
    set_events(poller, EPOLL_CTL_DEL, poller->timer_fd, 0);
    for (int fd = 0; fd < rota__readiness_fd_limit(poller); fd++) {
        if (rota__readiness_events(poller, fd))
            set_events(poller, EPOLL_CTL_DEL, fd, 0);
    }
}

/* A host may be polling the first set as the loop's descriptor. So that set stays open as
 * `first_fd`, and watches its successor. On failure the old set stays in use. */
static COLD void replace_set(struct poller *poller)
{
    int old_fd = poller->fd;
    int first_fd = poller->first_fd < 0 ? old_fd : poller->first_fd;
    int new_fd = epoll_create1(EPOLL_CLOEXEC);
    if (new_fd < 0)
        return;
    struct epoll_event event = {.events = EPOLLIN, .data.u64 = WAKE_TAG};
    poller->fd = new_fd;
    bool ready = add_all(poller) == 0 && epoll_ctl(first_fd, EPOLL_CTL_ADD, new_fd, &event) == 0;
    poller->fd = old_fd;
    if (!ready) {
        close(new_fd);
        return;
    }
    remove_all(poller);
    if (old_fd != first_fd) {
        epoll_ctl(first_fd, EPOLL_CTL_DEL, old_fd, NULL);
        close(old_fd);
    }
    poller->fd = new_fd;
    poller->first_fd = first_fd;
    poller->needs_new_set = false;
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
    if (UNLIKELY(poller->needs_new_set))
        replace_set(poller);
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
            uint64_t tag = raw[i].data.u64;
            int fd = (int)(tag & INT_MAX);
            if (LIKELY(tag == tag_of(poller, fd))) {
                events[stored++] = (struct poller_event){fd, translate(raw[i].events), 0};
            } else if (tag == TIMER_TAG) {
                rang_early = poller->timer_deadline < deadline;
                poller->timer_deadline = NEVER;
            } else if (tag == WAKE_TAG) {
                events[stored++] = (struct poller_event){-1};
            } else {
                poller->needs_new_set = true;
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
