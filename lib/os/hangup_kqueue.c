/* A hang-up set on the BSDs and macOS is a private kqueue. No filter reports the end alone. So the
 * read filter is edge-triggered, and has a low-water mark that input seldom or never reaches. */
#include "os/hangup.h"
#include "os/notify.h"
#include "os/system.h"

#include <limits.h>
#include <sys/event.h>
#include <time.h>

int rota__hangups_open(void)
{
    return rota__changes_open();
}

int rota__hangups_add(int set, int socket, void *tag)
{
    struct kevent change;
    EV_SET(&change, socket, EVFILT_READ, EV_ADD | EV_CLEAR, NOTE_LOWAT, INT_MAX, tag);
    int error = checked(kevent(set, &change, 1, NULL, 0, NULL));
    /* A change that is interrupted has been applied. */
    return error == -EINTR ? 0 : error;
}

void rota__hangups_remove(int set, int socket)
{
    struct kevent change;
    EV_SET(&change, socket, EVFILT_READ, EV_DELETE, 0, 0, 0);
    kevent(set, &change, 1, NULL, 0, NULL);
}

size_t rota__hangups_read(int set, void *tags[HANGUP_BATCH])
{
    struct kevent events[HANGUP_BATCH];
    int count = kevent(set, NULL, 0, events, HANGUP_BATCH, &(struct timespec){0});
    size_t stored = 0;
    for (int i = 0; i < count; i++) {
        if (events[i].flags & EV_EOF)
            tags[stored++] = (void *)events[i].udata;
    }
    return stored;
}
