/* Calls of an async function on a group's loops.
 *
 * A call is in its caller's memory, and has a target for each loop that is to run the function. The
 * notices that start and cancel the targets are part of it, so no step can fail. Each holds the
 * call until it has been dealt with, and whoever lets go last sends the call back. A caller that is
 * being freed waits for that. */
#ifndef ROTA_NET_GROUP_CALL_H
#define ROTA_NET_GROUP_CALL_H

#include "net/group/group.h"

struct call_target {
    struct group_call *call;
    struct member *member;
    struct notice start;
    struct notice cancel;

    /* The member's, until the call is sent back. */
    struct promise *reaction; /* to the function's promise, while that is awaited */
    rota_value value;
};

/* A loop's calls that have yet to come back. */
struct caller {
    struct list calls;
    struct gate gate;
    notice_stack late; /* those that have found the gate closed */
};

struct group_call {
    /* The caller's. */
    struct list_node node;
    struct promise *promise;
    bool gives_array;

    struct caller *caller;
    struct group *counted_in; /* the group, if this is one of its `callers` */
    rota_group_fn *fn;
    void *arg;
    struct notice reply;
    atomic_uint holds;
    atomic_bool is_cancelled;
    struct call_target *_Atomic first_failure;
    unsigned first; /* the index of the first target's loop */
    unsigned count;
    struct call_target targets[];
};

/* call_target.c */

/* Sends the call, which has everything but its targets and holds, to the group's loops. */
void rota__call_send(struct group_call *call, struct group *group);
/* On the caller's thread. It may be on its way back already. */
void rota__call_cancel(struct group_call *call);
/* Ends the `read` of any of a call's notices, and returns its result. */
size_t rota__call_end_notice(rota_loop *loop);

#endif
