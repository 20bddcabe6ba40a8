/* A way into a loop's inbox that other threads may go on trying after the loop is gone. */
#ifndef ROTA_NET_GROUP_GATE_H
#define ROTA_NET_GROUP_GATE_H

#include "thread/inbox.h"

struct gate {
    struct inbox *_Atomic inbox; /* NULL once it is closed */
    atomic_uint users;
};

/* Call this from the `open` of a kind, or before that, and close the gate from its `cancel`. The
 * inbox then reads whatever has passed. */
static inline int gate_open(rota_loop *loop, struct gate *gate)
{
    struct inbox *inbox;
    int error = rota__inbox_open(loop, &inbox);
    gate->inbox = inbox;
    return error;
}

static inline void gate_close(const rota_loop *loop, struct gate *gate)
{
    gate->inbox = NULL;
    for (unsigned attempt = 0; gate->users && !loop_is_forked(loop); attempt++)
        rota__back_off(attempt);
}

/* Safe from any thread. If the gate is closed, this returns false and the notice is unused. */
static inline bool gate_pass(struct gate *gate, struct notice *notice)
{
    gate->users++;
    struct inbox *inbox = gate->inbox;
    if (inbox)
        rota__inbox_add(inbox, notice);
    gate->users--;
    return inbox != NULL;
}

#endif
