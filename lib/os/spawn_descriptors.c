/* Giving a child its descriptors, and no others. */
#include "base/compiler.h"
#include "os/spawn_child.h"
#include "os/system.h"
#ifdef __linux__
#include "os/linux_calls.h"
#endif

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <libproc.h>
#endif

/* False if the system cannot do that in one call. */
static bool close_together(int first, int end)
{
#ifdef __linux__
    return syscall(SYS_close_range, first, end - 1, 0) == 0;
#else
    (void)first, (void)end;
    return false;
#endif
}

static void close_between(int first, int end)
{
    if (first >= end || close_together(first, end))
        return;
    for (int fd = first; fd < end; fd++)
        close(fd);
}

#if defined(__linux__) || defined(__APPLE__)

/* The size of the process's table of descriptors, or 0 if the system does not say. */
static long table_size(void)
{
#ifdef __APPLE__
    return proc_pidinfo(getpid(), PROC_PIDLISTFDS, 0, NULL, 0) / (long)PROC_PIDLISTFD_SIZE;
#else
    static const char label[] = "\nFDSize:";
    char status[512] = "";
    int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const char *line = read(fd, status, sizeof status - 1) > 0 ? strstr(status, label) : NULL;
    close(fd);
    return line ? strtol(line + strlen(label), NULL, 10) : 0;
#endif
}

static void close_from(int first)
{
    if (close_together(first, INT_MAX))
        return;
    close(first); /* which leaves room to open a file */
    long end = table_size();
    if (end <= 0) {
        /* A container's limit can be a billion. */
        enum { MOST_TRIED = 65536 };
        long limit = sysconf(_SC_OPEN_MAX);
        end = limit < 0 ? MOST_TRIED : SMALLER(limit, MOST_TRIED);
    }
    close_between(first + 1, (int)end);
}

#else

static void close_from(int first)
{
    closefrom(first);
}

#endif

int rota__compare_targets(const void *one, const void *other)
{
    int a = ((const struct spawn_fd *)one)->target, b = ((const struct spawn_fd *)other)->target;
    return (a > b) - (a < b);
}

static bool is_target(const struct spawn_fd *fds, size_t count, int fd)
{
    return bsearch(&(struct spawn_fd){.target = fd}, fds, count, sizeof *fds,
                   rota__compare_targets);
}

static int next_spare_number(const struct spawn_fd *fds, size_t count, int from)
{
    while (is_target(fds, count, from))
        from++;
    return from;
}

/* Replaces `*fd` with a close-on-exec copy at a number that is no target. */
static int copy_aside(const struct spawn_fd *fds, size_t count, int *fd)
{
    for (int from = STANDARD_STREAMS;;) {
        int copy = checked(fcntl(*fd, F_DUPFD_CLOEXEC, next_spare_number(fds, count, from)));
        if (copy < 0)
            return copy == -EINVAL ? -EMFILE : copy;
        if (!is_target(fds, count, copy)) {
            *fd = copy;
            return 0;
        }
        close(copy);
        from = copy;
    }
}

static int place(const struct spawn_fd *fd)
{
    /* dup2(2) onto the same number would leave close-on-exec set. */
    int result =
        fd->source == fd->target ? fcntl(fd->target, F_SETFD, 0) : dup2(fd->source, fd->target);
    return result < 0 ? -errno : 0;
}

/* The report first moves to the lowest spare number, so that it lies in no range to be closed. */
static int close_others(const struct spawn_fd *fds, size_t count, int *report_fd)
{
    int kept = next_spare_number(fds, count, STANDARD_STREAMS);
    if (kept != *report_fd && dup2(*report_fd, kept) < 0)
        return -errno;
    fcntl(kept, F_SETFD, FD_CLOEXEC);
    *report_fd = kept;
    int next = kept + 1;
    for (size_t i = 0; i < count; i++) {
        close_between(next, fds[i].target);
        next = LARGER(next, fds[i].target + 1);
    }
    close_from(next);
    return 0;
}

int rota__child_set_descriptors(struct spawn_fd *fds, size_t count, int *report_fd)
{
    /* Once nothing that is needed lies where something else will go, any order is right. */
    int error = is_target(fds, count, *report_fd) ? copy_aside(fds, count, report_fd) : 0;
    for (size_t i = 0; !error && i < count; i++) {
        if (fds[i].source != fds[i].target && is_target(fds, count, fds[i].source))
            error = copy_aside(fds, count, &fds[i].source);
    }
    for (size_t i = 0; !error && i < count; i++)
        error = place(&fds[i]);
    return error ? error : close_others(fds, count, report_fd);
}
