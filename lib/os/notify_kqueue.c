/* Notifiers on the BSDs and macOS: each is a private kqueue. A file's key is a descriptor of it. */
#include "os/notify.h"
#include "os/spawn.h"
#include "os/system.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/event.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef O_EVTONLY
#define WATCH_ACCESS O_EVTONLY /* which lets the volume be unmounted */
#else
#define WATCH_ACCESS O_RDONLY
#endif

#define CONTENT_NOTES (NOTE_WRITE | NOTE_EXTEND | NOTE_LINK)
#define SELF_NOTES (NOTE_DELETE | NOTE_RENAME | NOTE_REVOKE)

int rota__changes_open(void)
{
    int fd = checked(kqueue());
    if (fd >= 0)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    return fd;
}

/* Returns `owned`, or closes it and returns an error. */
static int subscribe(int queue, const struct kevent *change, int owned)
{
    int error = checked(kevent(queue, change, 1, NULL, 0, NULL));
    /* A change that is interrupted has been applied. */
    if (!error || error == -EINTR)
        return owned;
    close(owned);
    return error;
}

static int watch_file(int notifier, const char *path)
{
    int fd = checked(open(path, WATCH_ACCESS | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (fd < 0)
        return fd;
    struct kevent change;
    EV_SET(&change, fd, EVFILT_VNODE, EV_ADD | EV_CLEAR, CONTENT_NOTES | NOTE_ATTRIB | SELF_NOTES,
           0, 0);
    return subscribe(notifier, &change, fd);
}

/* Each watch takes a descriptor, so directories are left out. A link cannot be opened everywhere,
 * so the directory that holds it stands in for it. */
int rota__changes_add(int notifier, const char *path, enum watch_role role)
{
    if (role == WATCH_TARGET)
        return watch_file(notifier, path);
    if (role != WATCH_LINK_STEP)
        return -ENOTSUP;
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
    return watch_file(notifier, directory);
}

bool rota__changes_same_file(int key, int other_key)
{
    struct stat one, other;
    return fstat(key, &one) == 0 && fstat(other_key, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

void rota__changes_remove(int notifier, int key, bool forked)
{
    (void)notifier;
    (void)forked;
    close(key); /* which removes its events */
}

static struct change translate(const struct kevent *event)
{
    struct change change = {.key = (int)event->ident};
    change.events = (event->fflags & NOTE_ATTRIB ? ROTA_FILE_CHANGED : 0) |
                    (event->fflags & SELF_NOTES ? CHANGE_IDENTITY : 0);
    if (event->fflags & CONTENT_NOTES) {
        struct stat status;
        bool is_directory = fstat(change.key, &status) == 0 && S_ISDIR(status.st_mode);
        change.events |= is_directory ? ROTA_FILE_ENTRIES | CHANGE_IDENTITY : ROTA_FILE_CHANGED;
    }
    return change;
}

int rota__changes_read(int notifier, struct change_batch *batch)
{
    /* One at a time: a callback may close a key, and its number could then be another file's. */
    struct kevent event;
    int count = checked(kevent(notifier, NULL, 0, &event, 1, &(struct timespec){0}));
    if (count > 0)
        batch->changes[0] = translate(&event);
    return count == -EINTR ? 0 : count;
}

int rota__exit_notifier(pid_t child)
{
    int queue = rota__changes_open();
    if (queue < 0)
        return queue;
    struct kevent change;
    EV_SET(&change, child, EVFILT_PROC, EV_ADD, NOTE_EXIT, 0, 0);
    int result = subscribe(queue, &change, queue);
    /* NetBSD lets only root watch a set-id process. */
    return result == -EACCES ? rota__exit_thread_start(child) : result;
}

void rota__notifier_close(int notifier, bool forked)
{
    /* A child inherits no kqueue, and may have used the number since. */
    if (forked)
        return;
    rota__exit_thread_forget(notifier);
    close(notifier);
}
