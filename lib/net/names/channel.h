/* A c-ares channel whose sockets the loop watches. */
#ifndef ROTA_NET_NAMES_CHANNEL_H
#define ROTA_NET_NAMES_CHANNEL_H

#include "base/list.h"
#include "net/names/names.h"

/* The calls that version 1.18 has are deprecated in later ones, but remain. */
#define CARES_NO_DEPRECATED
#include <sys/select.h>

#include <ares.h>

struct channel {
    rota_loop *loop;
    ares_channel ares;  /* NULL while closed */
    struct kind *owner; /* whose flush is asked for after a socket has been handled */
    struct list sockets;
    int watch_error;  /* a socket is not being watched, so its queries cannot finish */
    int socket_error; /* why the latest socket could not be made */
};

enum channel_source { FROM_SERVERS, FROM_HOSTS_FILE };

int rota__channel_open(rota_loop *loop, struct kind *owner, struct channel *channel,
                       const struct name_settings *settings, enum channel_source source);
/* Retries or fails the queries that are overdue, after reading answers that have arrived. */
void rota__channel_expire(struct channel *channel);
/* Ends its queries. Harmless if it is closed. */
void rota__channel_close(struct channel *channel);
/* The result that a status of c-ares stands for. */
int rota__channel_error(const struct channel *channel, int status);

#endif
