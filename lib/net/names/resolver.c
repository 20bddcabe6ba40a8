/* A loop's resolver. The hosts file is read first and apart from the servers, so that a name which
 * it gives in one family is not looked up elsewhere in the other. Queries are queued, and are sent
 * at the loop's flush. */
#include "core/timer.h"
#include "net/names/hosts.h"
#include "net/names/order.h"
#include "net/names/search.h"

#include <string.h>
#include <strings.h>

struct resolver {
    struct name_settings settings;
    struct hosts hosts;
    struct resolv_conf conf;
    struct queries queries;
    rota_timer alarm; /* from the first name that needs the servers */
    unsigned searches_started;
};

static struct kind resolver_kind;

static int refresh_conf(rota_loop *loop, struct resolver *self)
{
    int change = rota__resolv_conf_refresh(&loop->memory, &self->conf, &self->settings);
    if (change < 0)
        return change;
    rota__queries_note_change(&self->queries, (enum conf_change)change);
    return 0;
}

/* c-ares keeps real time. A virtual clock stands still during a look-up, so timeouts are then
 * checked by the trim, which is all that the loop schedules in real time. */
static void flush(rota_loop *loop, void *state)
{
    struct resolver *self = state;
    if (!self->alarm.loop || loop->freeing)
        return;
    int64_t due = rota__queries_flush(&self->queries);
    if (loop->clock == ROTA_CLOCK_REAL)
        rota__alarm_set(self->alarm, due);
    else if (due != NEVER)
        rota__trim_by(loop, due);
}

static void check_timeouts(rota_loop *loop, void *state)
{
    struct resolver *self = state;
    if (self->queries.sent) {
        /* A silent server may have been replaced. After an error the old list still serves. */
        refresh_conf(loop, self);
        rota__queries_expire(&self->queries);
    }
    flush(loop, self);
}

static void trim(rota_loop *loop, void *state)
{
    if (loop->clock != ROTA_CLOCK_REAL)
        check_timeouts(loop, state);
}

/* Leaves it as it was before its first use. */
static void close_resolver(rota_loop *loop, void *state)
{
    struct resolver *self = state;
    rota__queries_close(&self->queries);
    rota__resolv_conf_free(&loop->memory, &self->conf);
    rota__hosts_free(&loop->memory, &self->hosts);
    if (self->alarm.loop)
        rota_timer_cancel(self->alarm);
    *self = (struct resolver){0};
}

static struct kind resolver_kind = {
    .state_size = sizeof(struct resolver),
    .close = close_resolver,
    .trim = trim,
    .flush = flush,
};

int rota__resolver_configure(rota_loop *loop, const struct name_settings *settings)
{
    void *state;
    int error = rota__part_open(loop, &resolver_kind, &state);
    if (error)
        return error;
    struct resolver *self = state;
    if (rota__queries_are_awaited(&self->queries))
        return -EBUSY;
    close_resolver(loop, self);
    self->settings = *settings;
    return 0;
}

/* Look-ups. */

/* RFC 7686 keeps these names from name servers, with or without a search domain. */
static bool is_onion(const char *host)
{
    const size_t size = strlen(".onion");
    size_t length = strlen(host);
    length -= host[length - 1] == '.';
    return length > size && strncasecmp(host + length - size, ".onion", size) == 0;
}

static int ask_servers(rota_loop *loop, struct resolver *self, struct lookup *lookup, int family,
                       bool separately)
{
    if (!self->alarm.loop) {
        int error = rota__alarm_new(loop, check_timeouts, self, &self->alarm);
        if (error)
            return error;
        self->queries = (struct queries){loop, &resolver_kind, &self->conf};
    }
    int error = refresh_conf(loop, self);
    if (error)
        return error;
    if (is_onion(lookup->name.host) || (self->conf.no_aaaa && family == AF_INET6)) {
        rota__handle_defer(loop, &lookup->handle);
        return 0;
    }
    return rota__search_start(&self->queries, lookup, self->conf.no_aaaa ? AF_INET : family,
                              separately, self->conf.rotate ? self->searches_started++ : 0);
}

int rota__resolver_ask(rota_loop *loop, struct lookup *lookup, int family, bool separately)
{
    void *state;
    int error = rota__part_open(loop, &resolver_kind, &state);
    if (error)
        return error;
    struct resolver *self = state;
    error = self->settings.no_hosts_file ? 0 : rota__hosts_find(loop, &self->hosts, lookup, family);
    if (error || (error = rota__order_addresses(loop, lookup->addresses, lookup->count)) != 0)
        return error;
    if (!lookup->count)
        return ask_servers(loop, self, lookup, family, separately);
    lookup->is_local = true;
    rota__handle_defer(loop, &lookup->handle);
    return 0;
}

void rota__resolver_forget(rota_loop *loop, struct lookup *lookup)
{
    (void)loop;
    if (lookup->search)
        rota__search_end(lookup->search);
}
