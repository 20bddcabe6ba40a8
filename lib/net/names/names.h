/* Look-ups, and the resolver that answers them. */
#ifndef ROTA_NET_NAMES_NAMES_H
#define ROTA_NET_NAMES_NAMES_H

#include "core/handle.h"
#include "net/address.h"

enum { DNS_PORT = 53, MOST_NAME_SERVERS = 8, SEARCH_LIST_SIZE = 1024 };

#define LIST_SEPARATORS ", \t\r\n"

/* A member that is zero takes the system's setting. */
struct name_settings {
    rota_address servers[MOST_NAME_SERVERS];
    size_t server_count;
    char search[SEARCH_LIST_SIZE];
    int timeout_ms;
    int attempts;
    bool no_hosts_file;
};

struct lookup {
    struct handle handle;
    struct search *search;   /* the resolver's, while an answer is awaited */
    rota_address *addresses; /* so far */
    size_t count;
    int status;    /* why there are none */
    bool is_local; /* no server was asked, so the order holds across families */
    bool awaits_ipv6;
    /* Runs in the pending phase after each answer; NULL once nobody listens. */
    void (*tell)(rota_loop *loop, struct lookup *lookup);
    rota_lookup_fn *fn;
    void *arg;
    struct host_and_port name;
};

extern HIDDEN struct kind rota__lookup_kind;

/* lookup.c */

/* Tells of each family's addresses as they come. The look-up keeps no loop alive, and lasts until
 * dropped. */
int rota__lookup_each_family(rota_loop *loop, const struct host_and_port *name,
                             void (*tell)(rota_loop *loop, struct lookup *lookup), void *arg,
                             uint64_t *id);
void rota__lookup_drop(rota_loop *loop, struct lookup *lookup);

/* settings.c */

/* Fills in zeroed settings. */
int rota__read_name_settings(const rota_lookup_options *options, struct name_settings *settings);

/* The resolver: resolver.c, or no_resolver.c. */

/* Fills in the look-up, at once or later, and defers it each time. On failure, a search may remain
 * to be forgotten. */
int rota__resolver_ask(rota_loop *loop, struct lookup *lookup, int family, bool separately);
void rota__resolver_forget(rota_loop *loop, struct lookup *lookup);
/* Copies the settings for later look-ups; -EBUSY while answers are awaited. */
int rota__resolver_configure(rota_loop *loop, const struct name_settings *settings);

static inline bool lookup_is_complete(const struct lookup *lookup)
{
    return !lookup->search;
}

/* Adds `count` addresses for the caller to fill in; NULL when out of memory. */
static inline rota_address *lookup_extend(rota_loop *loop, struct lookup *lookup, size_t count)
{
    rota_address *all = loop_alloc(loop, (lookup->count + count) * sizeof *all);
    if (!all)
        return NULL;
    for (size_t i = 0; i < lookup->count; i++)
        all[i] = lookup->addresses[i];
    loop_free(loop, lookup->addresses);
    lookup->addresses = all;
    lookup->count += count;
    return all + lookup->count - count;
}

#endif
