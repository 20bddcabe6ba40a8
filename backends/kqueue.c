/* The kqueue poller, for the BSDs and macOS. */
#include "backends/readiness.h"
#include "base/clock.h"
#include "base/compiler.h"
#include "os/system.h"

#include <fcntl.h>
#include <sys/event.h>
#include <sys/stat.h>
#include <unistd.h>

/* macOS refuses a timeout over 100,000,000 s, and FreeBSD may cut one to a day. */
#define LONGEST_WAIT (86400 * SECOND)

static int submit(const struct poller *poller, const struct kevent *change)
{
    ++*poller->system_calls;
    /* A change that is interrupted has been applied. */
    return kevent(poller->fd, change, 1, NULL, 0, NULL) < 0 && errno != EINTR ? -errno : 0;
}

static int apply(const struct poller *poller, int fd, short filter, unsigned short action)
{
    struct kevent change;
    EV_SET(&change, fd, filter, action, 0, 0, 0);
    int error = submit(poller, &change);
#ifdef __APPLE__
    /* Most devices, /dev/null among them, are taken only if no count of bytes is expected. */
    if (error == -EINVAL && action == EV_ADD) {
        EV_SET(&change, fd, filter, action, NOTE_LOWAT, 1, 0);
        error = submit(poller, &change);
    }
#endif
    return error;
}

static int kqueue_open(struct poller *poller, const char **step)
{
    *step = "kqueue";
    if ((poller->fd = kqueue()) < 0)
        return -errno;
    fcntl(poller->fd, F_SETFD, FD_CLOEXEC);
    /* Unlike EVFILT_USER, a pipe is on every BSD, and is safe to use from a signal handler. */
    *step = "pipe";
    int error = rota__pipe(poller->wake_fds);
    return error ? error : apply(poller, poller->wake_fds[0], EVFILT_READ, EV_ADD);
}

/* Finds the descriptors that kqueue takes but does not report as poll(2) would. */
static int check_kind(int fd, int wanted)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
#ifdef __APPLE__
    /* A named FIFO's last writer leaves unreported, so its reader would wait for ever. */
    if (S_ISFIFO(status.st_mode) && status.st_nlink > 0 && (wanted & ROTA_READABLE))
        return -ENOTSUP;
#else
    (void)wanted;
#endif
    return S_ISREG(status.st_mode) ? -EPERM : 0;
}

/* No filter reports errors alone, so POLLER_ERRORS is ignored. */
static int kqueue_change(struct poller *poller, int fd, int current, int wanted)
{
    int added = wanted & ~current;
    int removed = current & ~wanted;
    bool is_unknown = !current && (wanted & OPERATION_ANY_DESCRIPTOR);
    int error = is_unknown ? check_kind(fd, wanted) : 0;
    if (!error && (added & ROTA_READABLE))
        error = apply(poller, fd, EVFILT_READ, EV_ADD);
    if (!error && (added & ROTA_WRITABLE)) {
        error = apply(poller, fd, EVFILT_WRITE, EV_ADD);
        if (error && (added & ROTA_READABLE))
            apply(poller, fd, EVFILT_READ, EV_DELETE);
        /* NetBSD's answer for a pipe with no reader, where FreeBSD and OpenBSD give EPIPE. */
        if (error == -EBADF && fcntl(fd, F_GETFD) >= 0)
            return -EPIPE;
    }
    if (!error && (removed & ROTA_READABLE))
        apply(poller, fd, EVFILT_READ, EV_DELETE);
    if (!error && (removed & ROTA_WRITABLE))
        apply(poller, fd, EVFILT_WRITE, EV_DELETE);
    /* FreeBSD's answer for a device that cannot be waited on, such as /dev/null. */
    return error == -ENODEV ? -EPERM : error;
}

static struct poller_event translate(const struct kevent *raw)
{
    struct poller_event event = {(int)raw->ident};
    event.events = raw->filter == EVFILT_READ ? ROTA_READABLE : ROTA_WRITABLE;
    if (raw->flags & EV_EOF) {
        event.events |= ROTA_HANGUP;
        event.socket_error = (uint8_t)raw->fflags;
        /* FreeBSD deletes the write filter of a pipe whose reader has left. */
        event.is_final = raw->flags & EV_ONESHOT;
    }
    return event;
}

static int kqueue_wait(struct poller *poller, int64_t deadline, struct poller_event *events)
{
    struct kevent raw[POLLER_BATCH];
    int64_t wait = deadline == NEVER ? NEVER : time_until(deadline);
    struct timespec timeout = to_timespec(SMALLER(wait, LONGEST_WAIT));
    ++*poller->system_calls;
    int count = kevent(poller->fd, NULL, 0, raw, POLLER_BATCH, wait == NEVER ? NULL : &timeout);
    if (count < 0)
        return -errno;

    for (int i = 0; i < count; i++) {
        char wakes[64];
        bool is_wake = (int)raw[i].ident == poller->wake_fds[0];
        events[i] = is_wake ? (struct poller_event){-1} : translate(&raw[i]);
        if (is_wake && read(poller->wake_fds[0], wakes, sizeof wakes) < 0 && errno != EAGAIN)
            return -errno;
    }
    return count;
}

static void kqueue_wake(struct poller *poller)
{
    /* A pipe too full to take this will wake the loop anyway. */
    ssize_t written = write(poller->wake_fds[1], "", 1);
    (void)written;
}

const struct poller_calls rota__kqueue = {
    .open = kqueue_open,
    .change = kqueue_change,
    .wait = kqueue_wait,
    .wake = kqueue_wake,
    .survives_fork = false,
};
