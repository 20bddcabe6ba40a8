/* Watchers, each on one end of a socket pair. */
#include "driver.h"

#include <unistd.h>

enum { WATCHERS = 3 };

struct watch {
    enum { UNUSED, OPEN, CLOSING } state;
    rota_watcher watcher;
    int fds[2];
    int events;
    int unread;
};

static struct watch watches[WATCHERS];

static void set_events(struct watch *watch, int events)
{
    int result = rota_watcher_set_events(watch->watcher, events);
    if (!run.cut_short && started(result))
        watch->events = events;
}

static void on_ready(rota_watcher watcher, int events, void *arg)
{
    (void)watcher;
    struct watch *watch = arg;
    char byte;
    called_back();
    EXPECT(watch->state == OPEN && events && (!(events & ~watch->events) || run.cut_short));
    if (events & ROTA_READABLE)
        EXPECT(watch->unread-- > 0 && read(watch->fds[0], &byte, 1) == 1);
    if (events & ROTA_WRITABLE)
        set_events(watch, watch->events & ~ROTA_WRITABLE);
    react();
}

static void close_sockets(const struct watch *watch)
{
    EXPECT(close(watch->fds[0]) == 0 && close(watch->fds[1]) == 0);
}

static void on_close(rota_loop *loop, int status, void *arg)
{
    (void)loop;
    struct watch *watch = arg;
    called_back();
    EXPECT(watch->state == CLOSING || (watch->state == OPEN && rough && status < 0));
    if (watch->state == OPEN)
        close_sockets(watch);
    watch->state = UNUSED;
    react();
}

static void open_watch(struct watch *watch)
{
    *watch = (struct watch){.events = (int)choose(4)};
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, watch->fds) == 0);
    rota_watcher_options options = {on_ready, on_close};
    if (started(
            rota_watch(run.loop, watch->fds[0], watch->events, &options, watch, &watch->watcher)))
        watch->state = OPEN;
    else
        close_sockets(watch);
}

/* The descriptor goes at once, so that its number is soon used again. */
static void close_watch(struct watch *watch)
{
    if (rota_watcher_close(watch->watcher) != 0)
        return;
    EXPECT(watch->state == OPEN);
    watch->state = CLOSING;
    close_sockets(watch);
}

static void act(void)
{
    struct watch *watch = &watches[choose(WATCHERS)];
    if (watch->state == UNUSED)
        open_watch(watch);
    else if (watch->state == CLOSING || one_in(4))
        close_watch(watch);
    else if (one_in(2))
        set_events(watch, (int)choose(4));
    else
        watch->unread += send(watch->fds[1], "", 1, MSG_DONTWAIT) == 1;
}

static void wind_down(void)
{
    for (struct watch *watch = watches; watch < watches + WATCHERS; watch++) {
        if (watch->state == OPEN && !(watch->unread && watch->events & ROTA_READABLE))
            close_watch(watch);
    }
}

static void check(void)
{
    for (size_t i = 0; i < WATCHERS; i++)
        EXPECT(watches[i].state == UNUSED);
}

const struct subject watcher_subject = {act, wind_down, check};
