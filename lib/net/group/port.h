/* How a group's loops share an address. Where the kernel spreads connections over sockets, each
 * loop accepts from one of its own. Elsewhere the parent accepts, and hands each connection to the
 * loop that has the fewest. Either way, a port is one listening socket. */
#ifndef ROTA_NET_GROUP_PORT_H
#define ROTA_NET_GROUP_PORT_H

#include "net/group/group.h"
#include "net/listener/listener.h"

/* One member's part in a port whose connections are handed off. */
struct member_port {
    struct port *port;
    struct member *member;
    atomic_size_t connections; /* that were handed to it and are not yet gone */
};

/* It is freed on whichever thread lets go of it last, so it comes from malloc. References are held
 * by the two lists, each message, and each connection that was handed off. */
struct port {
    atomic_size_t references;
    struct group *group;
    rota_listener_options options;
    rota_address address;
    bool adopted;
    _Atomic enum socket_sharing sharing; /* as the program has last set it */
    struct fifo_node node; /* in the group's list, until the parent has no more to do with it */
    bool is_closing;
    /* On the parent's loop if it hands connections off, and else on that of `member`. */
    rota_listener listener;

    /* If one member accepts from it. */
    struct member *member;
    struct fifo_node member_node;
    int fd; /* the parent's copy, which stays good whatever becomes of the member */

    /* If the parent does. */
    struct listener_hook hook;
    unsigned next_member;
    struct member_port members[];
};

enum port_request {
    PORT_LISTEN, /* to a member, on `fd` */
    PORT_CLOSE,
    PORT_MAKE_ROOM, /* start shutting down, though more connections are to come */
    PORT_SERVE,     /* the connection `fd` */
    PORT_REPORT,    /* to the parent: the member has room again, or has met `error` */
};

/* It changes threads, so it comes from malloc. */
struct port_message {
    enum port_request request;
    struct port *port;
    int fd; /* or -1 */
    int error;
};

/* port_message.c */

/* NULL when out of memory. The group's list has the one reference. */
struct port *rota__port_new(struct group *group, const rota_listener_options *options,
                            bool hands_off);
void rota__port_release(struct port *port);
/* Takes the descriptor, and closes it on failure. */
int rota__port_send(rota_worker to, struct port_message contents);

/* hand_off.c */

/* With these, the port's listener takes no connection before rota__hand_off_start(). */
rota_listener_options rota__hand_off_options(const struct port *port);
void rota__hand_off_start(rota_loop *loop, struct port *port);
/* On a member's thread. */
void rota__hand_off_admit(rota_loop *loop, struct member_port *member_port, int fd);

#endif
