/* The resolver, on c-ares. The hosts file is read first and apart from the servers, so that a name
 * which it gives in one family is not looked up elsewhere in the other. Queries wait in a line, and
 * are sent at the loop's flush. */
#include "core/timer.h"
#include "net/names/channel.h"
#include "os/system.h"

/* Far below the 65,536 identifiers that DNS has. */
enum { MOST_QUERIES_SENT = 512 };
/* After this long, an idle resolver reads the system's configuration again. */
#define CONFIGURATION_LIFE (10 * SECOND)

/* c-ares cannot withdraw one query, so this may outlast its look-up. */
struct query {
    struct query *next; /* in the line */
    struct resolver *resolver;
    struct lookup *lookup; /* NULL once forgotten */
    enum question question;
    int family;
    bool sent;
};

struct resolver {
    rota_loop *loop;
    struct channel servers;
    struct channel hosts;
    int64_t opened_at;
    rota_timer alarm;
    struct query *first;
    struct query *last;
    size_t wanted; /* queries that have a look-up */
    size_t sent;
    size_t sent_in_vain;
};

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
    query->lookup->queries[query->question] = NULL;
    query->lookup = NULL;
    self->wanted--;
    self->loop->outstanding--;
    self->sent_in_vain += query->sent;
}

static void on_answer(void *arg, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    struct query *query = arg;
    struct resolver *self = query->resolver;
    struct lookup *lookup = query->lookup;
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
    for (struct query *query; (query = self->first) != NULL && self->sent < MOST_QUERIES_SENT;) {
        self->first = query->next;
        if (!query->lookup) {
            loop_free(self->loop, query);
            continue;
        }
        query->sent = true;
        self->sent++;
        struct ares_addrinfo_hints hints = {.ai_family = query->family};
        ares_getaddrinfo(self->servers.ares, query->lookup->name.host, NULL, &hints, on_answer,
                         query);
    }
}

static void check_timeouts(rota_loop *loop, void *names)
{
    struct resolver *self = ((struct names *)names)->resolver;
    if (self->sent)
        ares_process_fd(self->servers.ares, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    rota__resolver_flush(loop, names);
}

/* c-ares keeps real time. A virtual clock stands still while it works, and the trim is then the
 * loop's one beat in real time. */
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

void rota__resolver_trim(rota_loop *loop, void *names)
{
    if (((struct names *)names)->resolver && loop->clock != ROTA_CLOCK_REAL)
        check_timeouts(loop, names);
}

void rota__resolver_flush(rota_loop *loop, void *names)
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

/* The resolver's life. */

void rota__resolver_close(rota_loop *loop, void *state)
{
    struct names *names = state;
    struct resolver *self = names->resolver;
    if (!self)
        return;
    rota__channel_close(&self->servers);
    rota__channel_close(&self->hosts);
    for (struct query *query; (query = self->first) != NULL; loop_free(loop, query))
        self->first = query->next;
    rota_timer_cancel(self->alarm);
    rota__memory_free(&loop->memory, self);
    names->resolver = NULL;
}

int rota__resolver_reset(rota_loop *loop, struct names *names)
{
    if (names->resolver && names->resolver->wanted)
        return -EBUSY;
    rota__resolver_close(loop, names);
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
        error = rota__channel_open(loop, &self->servers, &names->settings, FROM_SERVERS);
    if (!error && !names->settings.no_hosts_file)
        error = rota__channel_open(loop, &self->hosts, &names->settings, FROM_HOSTS_FILE);
    if (error)
        rota__resolver_close(loop, names);
    return error;
}

/* Look-ups. */

static int enqueue(struct resolver *self, struct lookup *lookup, enum question question, int family)
{
    struct query *query = loop_alloc(self->loop, sizeof *query);
    if (!query)
        return -ENOMEM;
    *query = (struct query){NULL, self, lookup, question, family};
    *(self->first ? &self->last->next : &self->first) = query;
    self->last = lookup->queries[question] = query;
    self->wanted++;
    self->loop->outstanding++;
    rota__part_want_flush(self->loop, &rota__lookup_kind);
    return 0;
}

int rota__resolver_ask(rota_loop *loop, struct names *names, struct lookup *lookup, int family,
                       bool separately)
{
    if (names->resolver && !names->settings.server_count &&
        clock_now() - names->resolver->opened_at > CONFIGURATION_LIFE)
        rota__resolver_reset(loop, names);
    int error = names->resolver ? 0 : open_resolver(loop, names);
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
        if (lookup->queries[i]) {
            detach(lookup->queries[i]);
            rota__part_want_flush(loop, &rota__lookup_kind);
        }
    }
}
