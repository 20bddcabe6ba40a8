/* How other threads get a loop to do something: they leave an intrusive notice in its inbox. */
#ifndef ROTA_THREAD_INBOX_H
#define ROTA_THREAD_INBOX_H

#include "core/loop.h"
#include "thread/thread.h"

/* A turn reads no further notice once this many callbacks have run. */
enum { INBOX_BUDGET = 1024 };

struct notice {
    struct notice *next;
    /* Runs in the poll phase, or while the loop is being freed. Returns how many callbacks ran. */
    size_t (*read)(rota_loop *loop, struct notice *notice);
};

/* Newest first. Any thread may push, and any may take the whole pile. */
typedef struct notice *_Atomic notice_pile;

struct inbox {
    rota_loop *loop;
    struct notice *unread; /* taken from the pile, oldest first */
    char apart[CACHE_LINE];
    notice_pile pile;
    atomic_uint visitors; /* threads that the loop must wait for before it can be freed */
};

/* A module that opens the inbox from its own `open` is cancelled before it. By the end of that
 * `cancel`, every thread that may still leave a notice must count among the visitors. */
int rota__inbox_open(rota_loop *loop, struct inbox **inbox);
/* Safe from any thread. The notice is the loop's until it is read. */
void rota__inbox_leave(struct inbox *inbox, struct notice *notice);

/* Returns whether the pile was empty. */
static inline bool pile_push(notice_pile *pile, struct notice *notice)
{
    struct notice *top = atomic_load_explicit(pile, memory_order_relaxed);
    do
        notice->next = top;
    while (!atomic_compare_exchange_weak(pile, &top, notice));
    return top == NULL;
}

/* Oldest first. */
static inline struct notice *pile_take(notice_pile *pile)
{
    struct notice *oldest = NULL;
    for (struct notice *next, *notice = atomic_exchange(pile, NULL); notice; notice = next) {
        next = notice->next;
        notice->next = oldest;
        oldest = notice;
    }
    return oldest;
}

#endif
