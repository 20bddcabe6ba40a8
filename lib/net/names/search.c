/* Both families are asked about one full name, and the next name is tried only when both have
 * replied. So all of a look-up's addresses belong to one host. */
#include "net/names/search.h"

#include "net/names/order.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 253 };
enum { IPV4, IPV6, FAMILIES };

struct search {
    struct queries *queries;
    struct lookup *lookup;
    int family;
    bool separately;
    bool in_series; /* IPv6 is asked about after IPv4's answer */
    unsigned first_server;
    struct query *pending[FAMILIES];
    enum reply_kind replies[FAMILIES]; /* about `name`; REPLY_UNREACHABLE if not asked */
    char name[LONGEST_NAME + sizeof "."];
    bool is_from_list;  /* `name` has one of the domains */
    bool ends_as_given; /* the bare name is still to be tried, after the domains */
    const char *next_domain;
    char domains[];
};

void rota__search_end(struct search *search)
{
    rota_loop *loop = search->queries->loop;
    ASSERT(search->lookup->search == search);
    for (int i = 0; i < FAMILIES; i++) {
        if (search->pending[i])
            rota__query_forget(search->pending[i]);
    }
    search->lookup->search = NULL;
    search->lookup->awaits_ipv6 = false;
    loop->outstanding--;
    loop_free(loop, search);
}

/* Choosing names. */

static void choose_as_given(struct search *search)
{
    const char *host = search->lookup->name.host;
    ASSERT(strlen(host) < sizeof search->name);
    memcpy(search->name, host, strlen(host) + 1);
    search->is_from_list = false;
    search->ends_as_given = false;
}

static bool choose_from_list(struct search *search)
{
    const char *domain = search->next_domain + strspn(search->next_domain, LIST_SEPARATORS);
    if (!*domain)
        return false;
    search->next_domain = domain + strcspn(domain, LIST_SEPARATORS);
    domain += *domain == '.';
    int length = (int)(search->next_domain - domain);
    if (length == 0) {
        choose_as_given(search);
    } else if (snprintf(search->name, sizeof search->name, "%s.%.*s", search->lookup->name.host,
                        length - (domain[length - 1] == '.'), domain) > LONGEST_NAME) {
        search->next_domain = "";
        return false;
    }
    search->is_from_list = true;
    return true;
}

/* Returns false when there are no more. */
static bool choose_next(struct search *search)
{
    if (choose_from_list(search))
        return true;
    if (!search->ends_as_given)
        return false;
    choose_as_given(search);
    return true;
}

static void choose_first(struct search *search, const struct resolv_conf *conf)
{
    const char *host = search->lookup->name.host;
    int dots = 0;
    for (const char *c = host; *c; c++)
        dots += *c == '.';
    bool is_absolute = host[strlen(host) - 1] == '.';
    search->next_domain = is_absolute ? "" : search->domains;
    search->ends_as_given = dots || !conf->no_tld_query;
    if (is_absolute || dots >= conf->ndots || !choose_from_list(search))
        choose_as_given(search);
}

/* Asking. */

static query_fn on_reply;

static int ask_family(struct search *search, int family)
{
    struct query *query = rota__query_start(search->queries, search->name, family,
                                            search->first_server, on_reply, search);
    search->pending[family == AF_INET6] = query;
    return query ? 0 : -ENOMEM;
}

static int ask(struct search *search)
{
    search->replies[IPV4] = search->replies[IPV6] = REPLY_UNREACHABLE;
    search->lookup->awaits_ipv6 = search->family != AF_INET;
    if (search->family != AF_UNSPEC)
        return ask_family(search, search->family);
    int error = ask_family(search, AF_INET);
    return error || search->in_series ? error : ask_family(search, AF_INET6);
}

/* Replies. */

static int add_addresses(struct search *search, int family, char *const *ips)
{
    rota_loop *loop = search->queries->loop;
    struct lookup *lookup = search->lookup;
    size_t count = 0;
    while (ips[count])
        count++;
    if (!count)
        return 0;
    rota_address *added = lookup_extend(loop, lookup, count);
    if (!added)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        rota__address_from_ip(&added[i], family, ips[i], lookup->name.port);
    return search->separately ? rota__order_addresses(loop, added, count) : 0;
}

static bool either_is(const struct search *search, enum reply_kind kind)
{
    return search->replies[IPV4] == kind || search->replies[IPV6] == kind;
}

/* A domain that the servers refuse or ignore may hold the host that was meant, so the later domains
 * are not tried. One family's denial is enough to go on, since some servers mishandle the other;
 * but as in glibc, it does not make up for silence about IPv4. */
static bool allows_later_domains(const struct search *search)
{
    if (search->replies[IPV4] == REPLY_SILENCE)
        return search->replies[IPV6] == REPLY_SERVER_FAILURE;
    if (either_is(search, REPLY_NO_SUCH_NAME) || either_is(search, REPLY_BAD_NAME))
        return true;
    if (either_is(search, REPLY_REJECTED))
        return false;
    int asked = search->replies[IPV4] == REPLY_UNREACHABLE ? IPV6 : IPV4;
    return either_is(search, REPLY_EMPTY) || search->replies[asked] == REPLY_SERVER_FAILURE;
}

/* After every reply about one name, returns whether there is another name to ask about. */
static bool move_on(struct search *search)
{
    if (either_is(search, REPLY_RECORDS))
        return false;
    if (search->is_from_list && !allows_later_domains(search)) {
        if (LARGER(search->replies[IPV4], search->replies[IPV6]) == REPLY_UNREACHABLE)
            return false;
        search->next_domain = "";
    }
    return choose_next(search);
}

static void conclude(struct search *search, int error)
{
    rota_loop *loop = search->queries->loop;
    struct lookup *lookup = search->lookup;
    if (!error && !search->separately)
        error = rota__order_addresses(loop, lookup->addresses, lookup->count);
    if (error) {
        lookup->status = error;
        /* A race may be dialling the addresses that it has been told of. */
        lookup->count = search->separately ? lookup->count : 0;
    }
    rota__search_end(search);
    rota__handle_defer(loop, &lookup->handle);
}

static void on_reply(void *arg, int family, const struct reply *reply)
{
    struct search *search = arg;
    struct lookup *lookup = search->lookup;
    search->pending[family == AF_INET6] = NULL;
    search->replies[family == AF_INET6] = reply->kind;
    lookup->awaits_ipv6 &= family != AF_INET6;
    /* A host is known not to exist only if every reply says so. */
    bool failed = reply->kind <= REPLY_REJECTED;
    if (failed)
        lookup->status = -ROTA_EDNS;
    if (reply->kind == REPLY_BAD_NAME && !search->is_from_list)
        lookup->status = -ROTA_EADDRESS;

    int error =
        reply->host ? add_addresses(search, family, reply->host->h_addr_list) : reply->error;
    if (!error && search->in_series && family == AF_INET && !failed)
        error = ask_family(search, AF_INET6);
    if (!error && (search->pending[IPV4] || search->pending[IPV6])) {
        if (search->separately && lookup->count)
            rota__handle_defer(search->queries->loop, &lookup->handle);
        return;
    }
    if (error || !move_on(search) || (error = ask(search)) != 0)
        conclude(search, error);
}

int rota__search_start(struct queries *queries, struct lookup *lookup, int family, bool separately,
                       unsigned first_server)
{
    const struct resolv_conf *conf = queries->conf;
    const char *host = lookup->name.host;
    size_t length = strlen(host);
    if (length - (host[length - 1] == '.') > LONGEST_NAME) {
        lookup->status = -ROTA_EADDRESS;
        rota__handle_defer(queries->loop, &lookup->handle);
        return 0;
    }
    size_t list_size = strlen(conf->search) + 1;
    struct search *search = loop_alloc(queries->loop, sizeof *search + list_size);
    if (!search)
        return -ENOMEM;
    *search = (struct search){.queries = queries,
                              .lookup = lookup,
                              .family = family,
                              .separately = separately,
                              .in_series = conf->single_request && family == AF_UNSPEC,
                              .first_server = first_server};
    memcpy(search->domains, conf->search, list_size);
    lookup->search = search;
    queries->loop->outstanding++;
    choose_first(search, conf);
    return ask(search);
}
