/* The process's side of signals: dispositions, the handler, and the loops that it wakes.
 * Everything here is safe from any thread. A forked child starts afresh, with the dispositions that
 * came before any watcher. */
#ifndef ROTA_SYSTEM_SIGNAL_HANDLER_H
#define ROTA_SYSTEM_SIGNAL_HANDLER_H

#include "core/loop.h"

/* Above every system's last real-time signal. */
enum { SIGNAL_LIMIT = 129 };

/* A loop that is woken for signals. Its link is atomic, since the handler follows it unlocked. */
struct signal_subscriber {
    struct signal_subscriber *_Atomic next;
    rota_loop *loop;
    atomic_bool raised; /* set before each wake */
};

/* Between these two, every caught signal wakes the subscriber's loop. */
int rota__signal_join(struct signal_subscriber *subscriber);
void rota__signal_leave(struct signal_subscriber *subscriber);

/* These nest. `count` receives rota__signal_count() from before the signal was caught. */
int rota__signal_catch(int number, unsigned *count);
void rota__signal_release(int number);
/* Changes whenever the signal arrives. */
unsigned rota__signal_count(int number);

#endif
