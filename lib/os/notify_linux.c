/* Notifiers on Linux: inotify and pidfd. */
#include "os/linux_calls.h"
#include "os/notify.h"
#include "os/spawn.h"
#include "os/system.h"

#include <sys/inotify.h>
#include <unistd.h>

#define CONTENT_EVENTS (IN_MODIFY | IN_ATTRIB)
#define ENTRY_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)
#define SELF_EVENTS (IN_DELETE_SELF | IN_MOVE_SELF)

_Static_assert(sizeof((struct change_batch *)0)->names / sizeof(struct inotify_event) <=
                   CHANGE_BATCH,
               "a batch has room for every event of one read");

int rota__changes_open(void)
{
    return checked(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
}

static uint32_t events_for(enum watch_role role)
{
    if (role == WATCH_TARGET)
        return CONTENT_EVENTS | ENTRY_EVENTS | SELF_EVENTS;
    /* For a directory, IN_ATTRIB would bring the changes of all its entries. */
    return IN_DONT_FOLLOW | SELF_EVENTS | (role == WATCH_DIRECTORY_STEP ? 0 : IN_ATTRIB);
}

int rota__changes_add(int notifier, const char *path, enum watch_role role)
{
    /* Replacing the mask of a live watch would lose the events of that instant. */
    const uint32_t flags = IN_EXCL_UNLINK | IN_MASK_ADD;
    return checked(inotify_add_watch(notifier, path, events_for(role) | flags));
}

bool rota__changes_same_file(int key, int other_key)
{
    return key == other_key;
}

void rota__changes_remove(int notifier, int key, bool forked)
{
    if (!forked)
        inotify_rm_watch(notifier, key);
}

static struct change translate(const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        return (struct change){EVERY_WATCH,
                               ROTA_FILE_CHANGED | ROTA_FILE_ENTRIES | CHANGE_IDENTITY};
    struct change change = {.key = event->wd, .name = event->len ? event->name : NULL};
    change.events = (event->mask & CONTENT_EVENTS ? ROTA_FILE_CHANGED : 0) |
                    (event->mask & ENTRY_EVENTS ? ROTA_FILE_ENTRIES : 0);
    /* All that shows when an open file is unlinked or replaced is its link count changing. */
    if (!change.name && event->mask & (SELF_EVENTS | IN_ATTRIB | IN_UNMOUNT))
        change.events |= CHANGE_IDENTITY;
    return change;
}

int rota__changes_read(int notifier, struct change_batch *batch)
{
    int size = checked(read(notifier, batch->names, sizeof batch->names));
    if (size < 0)
        return size == -EAGAIN || size == -EINTR ? 0 : size;
    int count = 0;
    for (size_t at = 0; at < (size_t)size;) {
        const struct inotify_event *event = (const void *)(batch->names + at);
        batch->changes[count] = translate(event);
        count += batch->changes[count].events != 0;
        at += sizeof *event + event->len;
    }
    return count;
}

int rota__exit_notifier(pid_t child)
{
    int fd = checked(syscall(SYS_pidfd_open, child, 0));
    bool refused = fd < 0 && fd != -ESRCH && fd != -EMFILE && fd != -ENFILE && fd != -ENOMEM;
    return refused ? rota__exit_thread_start(child) : fd;
}

void rota__notifier_close(int notifier, bool forked)
{
    if (!forked)
        rota__exit_thread_forget(notifier);
    close(notifier);
}
