/* Loop groups, as their own files see them. Each loop is a worker of the parent's. */
#ifndef ROTA_NET_GROUP_GROUP_H
#define ROTA_NET_GROUP_GROUP_H

#include "base/list.h"
#include "core/handle.h"
#include "net/group/gate.h"
#include "thread/worker.h"

struct member {
    struct group *group;
    unsigned index;
    rota_worker worker;
    struct gate gate;
    struct notice dismissal; /* ends its lingering; see member.c */

    /* Its thread's, until that has ended. */
    rota_worker self;
    void *arg;
    bool started;
    bool is_shutting_down;
    bool is_caller;        /* it counts among the group's `callers` */
    bool is_done;          /* it has had no more work of its own, or is being freed */
    struct fifo listening; /* the ports at which it accepts for itself */
};

/* Each member and port holds the handle, so whatever their threads read here outlasts them. */
struct group {
    struct handle handle;
    rota_group_options options;
    void *arg;
    struct member *members;
    unsigned size;
    unsigned running;
    struct fifo ports;
    unsigned acceptors; /* the parent's listeners that may yet hand a connection off */
    rota_timer deadline;
    atomic_int launch;
    atomic_bool has_timed_out;
    bool shutting;
    bool has_asked_for_room;
    int status;
    bool has_failed;            /* `status` is that of a loop, not of an abort or the deadline */
    bool is_failure_heard;      /* by on_loop_close */
    struct unhandled unhandled; /* the record of that loop's thread */
    atomic_size_t callers;      /* see member.c */
    notice_stack lingering;     /* members' dismissals */
};

extern HIDDEN struct kind rota__group_kind;

/* member.c */

extern HIDDEN const struct worker_calls rota__member_calls;
/* As group_find(), but it takes a handle from rota_group_of() too. */
struct group *rota__group_find_any_side(rota_group handle);
/* Undoes an increment of `callers`, on any thread. */
void rota__group_drop_caller(struct group *group);

/* See port.h. */

/* A member's on_message, on_reply and free_message. */
void rota__group_take_message(rota_worker self, void *message, void *member);
void rota__group_take_reply(rota_worker worker, void *message, void *member);
void rota__group_drop_message(void *message, void *member);
/* Its on_shutdown, which leaves its ports and tells the program and the streams, once. */
void rota__group_shut_member_down(rota_worker self, void *member);
/* The rest are on the parent's. This is for a member whose thread has ended. */
void rota__group_forget_ports(struct member *member);
/* `gracefully` serves the clients that have connected. */
void rota__group_close_ports(rota_loop *loop, struct group *group, bool gracefully);
/* Shuts the members down, if the group is shutting down and has no more connections for them. */
void rota__group_tell_members(struct group *group);

static inline struct group *group_find(rota_group handle)
{
    return handle_find(handle.loop, &rota__group_kind, handle.id);
}

#endif
