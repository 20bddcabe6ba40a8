/* The resolver, on c-ares. The hosts file is read first and apart from the servers, so that a name
 * which it gives in one family is not looked up elsewhere in the other. Queries are queued, and
 * are sent at the loop's flush. */
#include "core/timer.h"
#include "net/names/channel.h"
#include "os/system.h"

/* Far below the 65,536 identifiers that DNS has. */
enum { MOST_QUERIES_SENT = 512 };
/* A query that times out is sent again if the loop was stalled for over this fraction of its time.
 */
enum { STALL_FRACTION = 4 };
/* After this long, an idle resolver reads the system's configuration again. */
#define CONFIGURATION_LIFE (10 * SECOND)

/* c-ares cannot withdraw one query, so this may outlast its look-up. */
struct query {
    struct list_node node; /* until it is sent */
    struct resolver *resolver;
    struct lookup *lookup; /* NULL once forgotten */
    enum question question;
    int family;
    bool sent;
    bool repeated;
    int64_t sent_at;
    int64_t stalled; /* the meter's, at that time */
};

struct resolver {
    rota_loop *loop;
    struct channel servers;
    struct channel hosts;
    int64_t opened_at;
    rota_timer alarm;
    struct list unsent;
    size_t wanted;       /* queries that have a look-up */
    size_t sent;         /* queries that c-ares has */
    size_t sent_in_vain; /* those of them that have no look-up */
};

/* A loop's state. */
struct names {
    struct name_settings settings;
    struct resolver *resolver; /* from the first name that needs one */
};

static struct kind resolver_kind;

/* Answers. */

static int add_addresses(rota_loop *loop, struct lookup *lookup, const struct ares_addrinfo *answer)
{
    size_t count = 0;
    for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next)
        count++;
    rota_address *address = count ? lookup_extend(loop, lookup, count) : NULL;
    if (!address)
        return count ? -ENOMEM : -ROTA_ENOHOST;
    for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next) {
        const void *raw = node->ai_addr;
        const void *ip = node->ai_family == AF_INET
                             ? (const void *)&((const struct sockaddr_in *)raw)->sin_addr
                             : (const void *)&((const struct sockaddr_in6 *)raw)->sin6_addr;
        rota__address_from_ip(address++, node->ai_family, ip, lookup->name.port);
    }
    return 0;
}

static void detach(struct query *query)
{
    struct resolver *self = query->resolver;
    ASSERT(self->wanted > 0 && query->lookup->queries[query->question] == query);
    query->lookup->queries[query->question] = NULL;
    query->lookup = NULL;
    self->wanted--;
    self->loop->outstanding--;
    self->sent_in_vain += query->sent;
}

/* c-ares keeps its own time, so a stall cannot be given back. Instead the query starts again. That
 * is done once, so that a silent server is still found out on a loop that is always overloaded. */
static bool repeat_if_stalled(struct query *query)
{
    struct resolver *self = query->resolver;
    int64_t stalled = meter_stalled_now(&self->loop->meter) - query->stalled;
    if (query->repeated || stalled <= (clock_now() - query->sent_at) / STALL_FRACTION)
        return false;
    query->repeated = true;
    query->sent = false;
    self->sent--;
    list_insert(&self->unsent, &query->node, self->unsent.first);
    return true;
}

static void on_answer(void *arg, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    struct query *query = arg;
    struct resolver *self = query->resolver;
    struct lookup *lookup = query->lookup;
    ASSERT(query->sent && self->sent > 0);
    if (lookup && status == ARES_ETIMEOUT && !answer && repeat_if_stalled(query))
        return;
    if (lookup) {
        int error = status == ARES_SUCCESS ? add_addresses(self->loop, lookup, answer)
                                           : rota__channel_error(&self->servers, status);
        /* A host is known not to exist only if every answer says so. */
        if (error && error != -ROTA_ENOHOST)
            lookup->status = error;
        detach(query);
        rota__handle_defer(self->loop, &lookup->handle);
    }
    if (answer)
        ares_freeaddrinfo(answer);
    self->sent--;
    self->sent_in_vain--;
    loop_free(self->loop, query);
}

static void on_hosts_entry(void *result, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)status;
    (void)timeouts;
    *(struct ares_addrinfo **)result = answer;
}

/* This never waits for the network, so c-ares answers within the call. */
static int read_hosts_file(struct resolver *self, struct lookup *lookup, int family)
{
    struct ares_addrinfo_hints hints = {
        .ai_flags = rota__getenv("CARES_HOSTS") ? ARES_AI_ENVHOSTS : 0, .ai_family = family};
    struct ares_addrinfo *answer = NULL;
    ares_getaddrinfo(self->hosts.ares, lookup->name.host, NULL, &hints, on_hosts_entry, &answer);
    if (!answer)
        return -ROTA_ENOHOST;
    int error = add_addresses(self->loop, lookup, answer);
    ares_freeaddrinfo(answer);
    return error;
}

/* Sending, and waiting. */

static void send_queries(struct resolver *self)
{
    while (self->unsent.first && self->sent < MOST_QUERIES_SENT) {
        struct query *query = CONTAINER_OF(list_take_first(&self->unsent), struct query, node);
        query->sent = true;
        query->sent_at = clock_now();
        query->stalled = meter_stalled_now(&self->loop->meter);
        self->sent++;
        struct ares_addrinfo_hints hints = {.ai_family = query->family};
        ares_getaddrinfo(self->servers.ares, query->lookup->name.host, NULL, &hints, on_answer,
                         query);
    }
}

/* c-ares keeps real time. A virtual clock stands still during a look-up, so timeouts are then
 * checked by the trim, which is all that the loop schedules in real time. */
static void await_timeout(struct resolver *self)
{
    rota_loop *loop = self->loop;
    struct timeval left;
    if (!self->sent || !ares_timeout(self->servers.ares, NULL, &left)) {
        rota__alarm_set(self->alarm, NEVER);
        return;
    }
    int64_t due = clock_now() + left.tv_sec * SECOND + left.tv_usec * MICROSECOND + MILLISECOND;
    if (loop->clock == ROTA_CLOCK_REAL) {
        rota__alarm_set(self->alarm, due);
        return;
    }
    loop->memory.surplus = true;
    if (!loop->next_trim || due < loop->next_trim)
        loop->next_trim = due;
}

static void flush(rota_loop *loop, void *names)
{
    struct resolver *self = ((struct names *)names)->resolver;
    if (!self || loop->freeing)
        return;
    do {
        if (self->sent && (self->sent == self->sent_in_vain || self->servers.watch_error))
            ares_cancel(self->servers.ares);
        self->servers.watch_error = 0;
        send_queries(self);
    } while (self->servers.watch_error);
    await_timeout(self);
}

static void check_timeouts(rota_loop *loop, void *names)
{
    struct resolver *self = ((struct names *)names)->resolver;
    if (self->sent)
        rota__channel_expire(&self->servers);
    flush(loop, names);
}

static void trim(rota_loop *loop, void *names)
{
    if (((struct names *)names)->resolver && loop->clock != ROTA_CLOCK_REAL)
        check_timeouts(loop, names);
}

/* The resolver's life. */

static void close_resolver(rota_loop *loop, void *state)
{
    struct names *names = state;
    struct resolver *self = names->resolver;
    if (!self)
        return;
    rota__channel_close(&self->servers);
    rota__channel_close(&self->hosts);
    ASSERT(!self->wanted && !self->sent && !self->unsent.first);
    rota_timer_cancel(self->alarm);
    rota__memory_free(&loop->memory, self);
    names->resolver = NULL;
}

static struct kind resolver_kind = {
    .state_size = sizeof(struct names),
    .close = close_resolver,
    .trim = trim,
    .flush = flush,
};

static int reset(rota_loop *loop, struct names *names)
{
    if (names->resolver && names->resolver->wanted)
        return -EBUSY;
    close_resolver(loop, names);
    return 0;
}

int rota__resolver_configure(rota_loop *loop, const struct name_settings *settings)
{
    void *state;
    int error = rota__part_open(loop, &resolver_kind, &state);
    if (error || (error = reset(loop, state)) != 0)
        return error;
    ((struct names *)state)->settings = *settings;
    return 0;
}

static int open_resolver(rota_loop *loop, struct names *names)
{
    struct resolver *self = names->resolver = rota__memory_zeroed(&loop->memory, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->loop = loop;
    self->opened_at = clock_now();
    int error = rota__alarm_new(loop, check_timeouts, names, &self->alarm);
    if (!error)
        error = rota__channel_open(loop, &resolver_kind, &self->servers, &names->settings,
                                   FROM_SERVERS);
    if (!error && !names->settings.no_hosts_file)
        error = rota__channel_open(loop, &resolver_kind, &self->hosts, &names->settings,
                                   FROM_HOSTS_FILE);
    if (error)
        close_resolver(loop, names);
    return error;
}

/* Look-ups. */

static int enqueue(struct resolver *self, struct lookup *lookup, enum question question, int family)
{
    struct query *query = loop_alloc(self->loop, sizeof *query);
    if (!query)
        return -ENOMEM;
    *query = (struct query){{0}, self, lookup, question, family};
    list_append(&self->unsent, &query->node);
    lookup->queries[question] = query;
    self->wanted++;
    self->loop->outstanding++;
    rota__part_want_flush(self->loop, &resolver_kind);
    return 0;
}

int rota__resolver_ask(rota_loop *loop, struct lookup *lookup, int family, bool separately)
{
    void *state;
    int error = rota__part_open(loop, &resolver_kind, &state);
    if (error)
        return error;
    struct names *names = state;
    if (names->resolver && !names->settings.server_count &&
        clock_now() - names->resolver->opened_at > CONFIGURATION_LIFE)
        reset(loop, names);
    error = names->resolver ? 0 : open_resolver(loop, names);
    if (error)
        return error;
    struct resolver *self = names->resolver;
    error = self->hosts.ares ? read_hosts_file(self, lookup, family) : -ROTA_ENOHOST;
    if (!error) {
        lookup->is_local = true;
        rota__handle_defer(loop, &lookup->handle);
    }
    if (error != -ROTA_ENOHOST)
        return error;
    error = separately ? enqueue(self, lookup, IPV6_QUESTION, AF_INET6) : 0;
    return error ? error : enqueue(self, lookup, FIRST_QUESTION, separately ? AF_INET : family);
}

void rota__resolver_forget(rota_loop *loop, struct lookup *lookup)
{
    for (int i = 0; i < QUESTIONS; i++) {
        struct query *query = lookup->queries[i];
        if (!query)
            continue;
        detach(query);
        rota__part_want_flush(loop, &resolver_kind);
        if (!query->sent) {
            list_remove(&query->resolver->unsent, &query->node);
            loop_free(loop, query);
        }
    }
}
