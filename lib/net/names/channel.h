/* A c-ares channel to one server, whose sockets the loop watches. */
#ifndef ROTA_NET_NAMES_CHANNEL_H
#define ROTA_NET_NAMES_CHANNEL_H

#include "base/list.h"
#include "net/names/names.h"

/* The calls that version 1.18 has are deprecated in later ones, but remain. */
#define CARES_NO_DEPRECATED
#include <sys/select.h>

#include <ares.h>

struct channel_options {
    rota_address server;
    int timeout_ms;
    bool edns;
    bool tcp_only;
    /* From 1.32, c-ares cuts the timeout of a channel that has had quick answers, to as little as
     * 250 ms. A channel for retries is retired at its first answer, so it keeps the whole time. */
    bool is_for_retries;
};

struct channel {
    rota_loop *loop;
    ares_channel ares;
    struct kind *owner; /* whose flush is asked for after a socket has been handled */
    struct channel_options options;
    struct list sockets;
    int watch_error;  /* a socket is not being watched, so its queries cannot finish */
    int socket_error; /* why the latest socket could not be made */

    /* For query.c. */
    struct list_node node;
    size_t server_index;
    size_t sent;
    size_t wanted;   /* those of them that have not been forgotten */
    bool is_retired; /* it takes no more queries, and closes after its last */
};

/* A query on the channel is sent once, and any error code in its reply is passed on. */
int rota__channel_open(rota_loop *loop, struct kind *owner, const struct channel_options *options,
                       struct channel **channel);
/* Fails the queries that are overdue, after reading answers that have arrived. */
void rota__channel_expire(struct channel *channel);
/* Ends its queries, and frees it. */
void rota__channel_close(struct channel *channel);

#endif
