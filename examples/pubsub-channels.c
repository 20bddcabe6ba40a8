#include "pubsub-channels.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* A search tree. Unlike a hash table, it needs no secret to withstand names that clients choose. */
static _Thread_local void *channels;

static int compare_names(const void *left, const void *right)
{
    struct word a = ((const struct channel *)left)->name, b = ((const struct channel *)right)->name;
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return memcmp(a.bytes, b.bytes, a.size);
}

struct channel *find_channel(struct word name)
{
    struct channel **found = tfind(&(struct channel){name}, &channels, compare_names);
    return found ? *found : NULL;
}

static struct channel *new_channel(struct word name)
{
    struct channel *channel = malloc(sizeof *channel + name.size);
    if (!channel)
        return NULL;
    *channel = (struct channel){{memcpy(channel + 1, name.bytes, name.size), name.size}};
    if (tsearch(channel, &channels, compare_names))
        return channel;
    free(channel);
    return NULL;
}

/* The link that points to the client's subscription, or else the one at the end of its list. */
static struct subscription **find_link(struct client *client, const struct channel *channel)
{
    struct subscription **link = &client->subscriptions;
    while (*link && (*link)->channel != channel)
        link = &(*link)->next_of_client;
    return link;
}

bool subscribe(struct client *client, struct word name)
{
    struct channel *channel = find_channel(name);
    struct subscription **link = find_link(client, channel);
    if (*link)
        return true;
    if (client->subscription_count == MAX_SUBSCRIPTIONS || name.size > MAX_CHANNEL_NAME)
        return false;
    struct subscription *added = malloc(sizeof *added);
    if (added && !channel)
        channel = new_channel(name);
    if (!added || !channel) {
        free(added);
        return false;
    }
    *added = (struct subscription){client->stream, channel->subscriptions, &channel->subscriptions,
                                   .channel = channel};
    if (added->next)
        added->next->link = &added->next;
    channel->subscriptions = *link = added;
    client->subscription_count++;
    return true;
}

void unsubscribe(struct client *client, struct word name)
{
    struct channel *channel = find_channel(name);
    struct subscription **link = find_link(client, channel);
    struct subscription *removed = *link;
    if (!removed)
        return;
    *link = removed->next_of_client;
    client->subscription_count--;
    *removed->link = removed->next;
    if (removed->next)
        removed->next->link = removed->link;
    free(removed);
    if (!channel->subscriptions) {
        tdelete(channel, &channels, compare_names);
        free(channel);
    }
}
