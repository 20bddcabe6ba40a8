/* How a group's loops share a port. Where the kernel spreads connections over sockets, each loop
 * listens on one of its own. Elsewhere the parent accepts, and hands each connection to the loop
 * that has the fewest. */
#ifndef ROTA_NET_GROUP_PORT_H
#define ROTA_NET_GROUP_PORT_H

#include "net/group/group.h"
#include "net/listener/listener.h"

/* One member's part in one port. */
struct member_port {
    struct port *port;
    struct member *member;
    struct port_message *socket; /* its listening socket, until every member has one */
    rota_listener listener;      /* on the member's loop */
    struct fifo_node node;       /* in the member's list, once it listens */
    atomic_size_t connections;   /* that were handed to it and are still open */
};

struct port {
    struct fifo_node node;
    struct group *group;
    rota_listener_options options;
    rota_listener acceptor; /* the parent's, if it hands connections off */
    struct listener_hook hook;
    unsigned next_member;
    struct member_port members[];
};

/* To a member, a listening socket or a connection. From a member, word that it has room again, or
 * that it could not take a connection. It changes threads, so it comes from malloc. */
struct port_message {
    struct member_port *member_port;
    int fd; /* or -1 */
    int error;
};

/* port_message.c */

/* Returns NULL, having closed the descriptor, when out of memory. */
struct port_message *rota__port_message_new(struct port_message contents);
/* Frees the message. */
struct port_message rota__port_message_open(struct port_message *message);
/* Consumes the message, which may be NULL for want of memory. */
int rota__port_message_send(rota_worker to, struct port_message *message);

/* hand_off.c */

/* With these, the port's acceptor takes no connection before rota__hand_off_start(). */
rota_listener_options rota__hand_off_options(const struct port *port);
void rota__hand_off_start(rota_loop *loop, struct port *port);
/* On a member's thread. */
void rota__hand_off_admit(rota_loop *loop, struct member_port *member_port, int fd);

#endif
