#include "bench/os/poller.h"

#include "bench/common/clock.h"

#include <stdlib.h>
#include <sys/types.h>
#include <unistd.h>

#include <sys/event.h>

struct poller {
    int kqueue;      /* no child inherits one */
    int64_t wake_at; /* or 0 */
};

struct poller *poller_new(void)
{
    struct poller *poller = calloc(1, sizeof *poller);
    if (poller && (poller->kqueue = kqueue()) >= 0)
        return poller;
    free(poller);
    return NULL;
}

void poller_free(struct poller *poller)
{
    if (poller)
        close(poller->kqueue);
    free(poller);
}

static struct kevent change_of(int fd, short filter, bool wanted, unsigned interest, void *tag)
{
    struct kevent change;
    int flags =
        EV_ADD | (wanted ? EV_ENABLE : EV_DISABLE) | (interest & POLLER_EDGE ? EV_CLEAR : 0);
    EV_SET(&change, fd, filter, (unsigned short)flags, 0, 0, tag);
    return change;
}

bool poller_change(struct poller *poller, int fd, unsigned interest, void *tag)
{
    const struct kevent changes[] = {
        change_of(fd, EVFILT_READ, interest & POLLER_READ, interest, tag),
        change_of(fd, EVFILT_WRITE, interest & POLLER_WRITE, interest, tag),
    };
    return kevent(poller->kqueue, changes, COUNT_OF(changes), NULL, 0, NULL) == 0;
}

bool poller_add(struct poller *poller, int fd, unsigned interest, void *tag)
{
    return poller_change(poller, fd, interest, tag);
}

void poller_wake_at(struct poller *poller, int64_t time)
{
    poller->wake_at = time;
}

int poller_wait(struct poller *poller, struct poller_event events[POLLER_EVENTS], int timeout_ms)
{
    int64_t wait_ns = timeout_ms * MILLISECOND;
    if (poller->wake_at) {
        int64_t left = poller->wake_at - now_ns();
        wait_ns = left < wait_ns ? left : wait_ns;
        if (left <= 0)
            poller->wake_at = wait_ns = 0;
    }
    struct timespec timeout = to_timespec(wait_ns);
    struct kevent ready[POLLER_EVENTS];
    int count = kevent(poller->kqueue, NULL, 0, ready, POLLER_EVENTS, &timeout);
    for (int i = 0; i < count; i++)
        events[i] = (struct poller_event){(void *)ready[i].udata, ready[i].filter == EVFILT_READ};
    return count;
}
