/* A query asks the servers in turn about one family of one full name, until one of them answers. */
#ifndef ROTA_NET_NAMES_QUERY_H
#define ROTA_NET_NAMES_QUERY_H

#include "net/names/reply.h"
#include "net/names/resolv_conf.h"

/* A loop's queries. It starts as zero, but for the first three members. */
struct queries {
    rota_loop *loop;
    struct kind *owner; /* whose flush calls rota__queries_flush() */
    const struct resolv_conf *conf;
    struct list channels;
    struct list unsent;
    size_t sent;           /* how many c-ares has */
    unsigned server_lists; /* how many the configuration has had */
};

struct query;

/* The query is gone, and `reply` is borrowed. This may start and forget other queries. */
typedef void query_fn(void *arg, int family, const struct reply *reply);

/* Borrows `name` until `fn` runs, which is never within this call. `first_server` may be past the
 * end of the list, and wraps round. NULL when out of memory. */
struct query *rota__query_start(struct queries *queries, const char *name, int family,
                                unsigned first_server, query_fn *fn, void *arg);
/* Its function will not run. */
void rota__query_forget(struct query *query);

/* Sends what is waiting. Returns when rota__queries_expire() is due by clock_now(), or NEVER. */
int64_t rota__queries_flush(struct queries *queries);
void rota__queries_expire(struct queries *queries);
bool rota__queries_are_awaited(const struct queries *queries);
void rota__queries_note_change(struct queries *queries, enum conf_change change);
/* Every query has ended or been forgotten. */
void rota__queries_close(struct queries *queries);

#endif
