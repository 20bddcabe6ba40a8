/* How the clients wait for their sockets: epoll.c has Linux, and kqueue.c the others. */
#ifndef BENCH_POLLER_H
#define BENCH_POLLER_H

#include <stdbool.h>
#include <stdint.h>

enum {
    POLLER_READ = 1,
    POLLER_WRITE = 2,
    POLLER_EDGE = 4 /* report only changes */
};
enum { POLLER_EVENTS = 256 };

struct poller;

/* One wait may give a socket twice, once for each direction. */
struct poller_event {
    void *tag;
    bool readable; /* or ended, or failed */
};

/* What fails here sets errno. */
struct poller *poller_new(void);
/* `poller` may be NULL. */
void poller_free(struct poller *poller);

/* `tag` may not be NULL. Closing the socket ends the watch. */
bool poller_add(struct poller *poller, int fd, unsigned interest, void *tag);
/* POLLER_EDGE must stay as it was. */
bool poller_change(struct poller *poller, int fd, unsigned interest, void *tag);

/* Has a wait end at this time of now_ns(), in place of any that was set before. */
void poller_wake_at(struct poller *poller, int64_t time);
/* Returns how many events there are, or -1 if it was interrupted. */
int poller_wait(struct poller *poller, struct poller_event events[POLLER_EVENTS], int timeout_ms);

#endif
