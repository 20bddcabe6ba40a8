/* Who has subscribed to what. Each loop knows only its own clients, so nothing here is locked. */
#ifndef EXAMPLES_PUBSUB_CHANNELS_H
#define EXAMPLES_PUBSUB_CHANNELS_H

#include "pubsub-command.h"

#include <rota.h>

enum { MAX_SUBSCRIPTIONS = 128, MAX_CHANNEL_NAME = 256 };

struct subscription {
    rota_stream stream;
    struct subscription *next, **link; /* in the channel's list; `link` is what points to this */
    struct subscription *next_of_client;
    struct channel *channel;
};

struct channel {
    struct word name;
    struct subscription *subscriptions;
};

struct client {
    rota_stream stream;
    struct subscription *subscriptions;
    size_t subscription_count;
    bool is_publishing; /* and is owed a reply */
    bool is_dismissed;  /* the server is shutting down */
};

/* NULL if no client of this loop has subscribed to it. */
struct channel *find_channel(struct word name);
/* False if that would pass a limit, or memory has run out. */
bool subscribe(struct client *client, struct word name);
void unsubscribe(struct client *client, struct word name);

#endif
