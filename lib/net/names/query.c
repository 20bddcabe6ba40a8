/* Each try goes to c-ares as a query of its own, on a channel that has one server. Left to fail
 * over by itself, c-ares would not say in every version why the servers failed, and the search
 * depends on that. */
#include "net/names/query.h"

#include "net/names/timeout.h"

/* Far below the 65,536 identifiers that DNS has. */
enum { MOST_QUERIES_SENT = 512 };
/* A try that times out is repeated if the loop was stalled for over this fraction of its time. */
enum { STALL_FRACTION = 4 };
enum { CLASS_INTERNET = 1, TYPE_A = 1, TYPE_AAAA = 28 };

/* c-ares cannot withdraw one query, so this may outlast its asker. */
struct query {
    struct list_node node; /* while it is unsent */
    struct queries *queries;
    struct channel *channel; /* while it is sent */
    const char *name;
    int family;
    query_fn *fn; /* NULL once forgotten */
    void *arg;
    unsigned first_server;
    unsigned tries; /* that have failed */
    enum reply_kind failure;
    unsigned server_list; /* which one `tries` counts through */
    bool has_changed_servers;
    bool was_stalled;
    bool was_cut_short;
    int64_t sent_at;
    int64_t stalled; /* the meter's, at that time */
};

struct query *rota__query_start(struct queries *queries, const char *name, int family,
                                unsigned first_server, query_fn *fn, void *arg)
{
    struct query *query = loop_alloc(queries->loop, sizeof *query);
    if (!query)
        return NULL;
    *query = (struct query){.queries = queries,
                            .name = name,
                            .family = family,
                            .fn = fn,
                            .arg = arg,
                            .first_server = first_server};
    list_append(&queries->unsent, &query->node);
    rota__part_want_flush(queries->loop, queries->owner);
    return query;
}

void rota__query_forget(struct query *query)
{
    struct queries *queries = query->queries;
    ASSERT(query->fn);
    rota__part_want_flush(queries->loop, queries->owner);
    if (query->channel) {
        query->fn = NULL;
        query->channel->wanted--;
    } else {
        list_remove(&queries->unsent, &query->node);
        loop_free(queries->loop, query);
    }
}

/* Replies. */

static void finish(struct query *query, const struct reply *reply)
{
    query->fn(query->arg, query->family, reply);
    loop_free(query->queries->loop, query);
}

/* Whether the server was given less than its time. Each excuse serves once, so that a silent server
 * is still found out. */
static bool excuse_silence(struct query *query, const struct channel *channel)
{
    int64_t waited = clock_now() - query->sent_at;
    if (!query->was_cut_short && !channel->options.is_for_retries &&
        waited < (channel->options.timeout_ms - 1) * MILLISECOND)
        return query->was_cut_short = true;
    /* c-ares keeps its own time, so a stall cannot be given back. */
    int64_t stalled = meter_stalled_now(&query->queries->loop->meter) - query->stalled;
    if (!query->was_stalled && stalled > waited / STALL_FRACTION)
        return query->was_stalled = true;
    return false;
}

/* Returns whether there is another try. */
static bool note_failure(struct query *query, const struct channel *channel, enum reply_kind kind)
{
    const struct queries *queries = query->queries;
    if (query->server_list != queries->server_lists && !query->has_changed_servers) {
        query->has_changed_servers = true;
        query->tries = 0;
        query->failure = REPLY_UNREACHABLE;
        return true;
    }
    if (kind == REPLY_SILENCE && excuse_silence(query, channel))
        return true;
    /* As in glibc, the latest error code is the one that counts. */
    query->failure = kind >= REPLY_REFUSED ? kind : LARGER(query->failure, kind);
    return ++query->tries < queries->conf->server_count * (size_t)queries->conf->attempts;
}

static void on_reply(void *arg, int status, int timeouts, unsigned char *message, int size)
{
    (void)timeouts;
    struct query *query = arg;
    struct queries *queries = query->queries;
    struct channel *channel = query->channel;
    ASSERT(channel->sent > 0 && queries->sent >= channel->sent);
    query->channel = NULL;
    queries->sent--;
    channel->sent--;
    channel->is_retired |= message && channel->options.is_for_retries;
    if (!query->fn) {
        loop_free(queries->loop, query);
        return;
    }
    channel->wanted--;
    struct reply reply = rota__reply_read(channel, query->family, status, message, size);
    if (reply.kind > REPLY_SERVER_FAILURE)
        finish(query, &reply);
    else if (note_failure(query, channel, reply.kind))
        list_insert(&queries->unsent, &query->node, queries->unsent.first);
    else
        finish(query, &(struct reply){query->failure});
    if (reply.host)
        ares_free_hostent(reply.host);
}

/* Sending. */

static int choose_channel(const struct query *query, struct channel **result)
{
    struct queries *queries = query->queries;
    const struct resolv_conf *conf = queries->conf;
    size_t server = (query->first_server % conf->server_count + query->tries) % conf->server_count;
    size_t round = SMALLER(query->tries / conf->server_count, (size_t)conf->attempts - 1);
    int timeout_ms = conf->timeout_ms << round;
    bool is_retry = round > 0 || query->was_cut_short;
    LIST_FOR_EACH (&queries->channels, struct channel, node, channel) {
        if (!channel->is_retired && channel->server_index == server &&
            channel->options.timeout_ms == timeout_ms &&
            channel->options.is_for_retries == is_retry) {
            *result = channel;
            return 0;
        }
    }
    struct channel_options options = {conf->servers[server], timeout_ms, conf->edns, conf->tcp_only,
                                      is_retry};
    int error = rota__channel_open(queries->loop, queries->owner, &options, result);
    if (error)
        return error;
    (*result)->server_index = server;
    list_append(&queries->channels, &(*result)->node);
    return 0;
}

static void send_query(struct query *query)
{
    struct queries *queries = query->queries;
    struct channel *channel;
    int error = choose_channel(query, &channel);
    if (error) {
        finish(query, &(struct reply){REPLY_LOCAL_ERROR, error});
        return;
    }
    query->channel = channel;
    query->server_list = queries->server_lists;
    query->sent_at = clock_now();
    query->stalled = meter_stalled_now(&queries->loop->meter);
    queries->sent++;
    channel->sent++;
    channel->wanted++;
    ares_query(channel->ares, query->name, CLASS_INTERNET,
               query->family == AF_INET ? TYPE_A : TYPE_AAAA, on_reply, query);
}

/* Ends the queries that nobody wants or that cannot finish, and closes the channels that are spent.
 */
static void sweep_channels(struct queries *queries)
{
    for (struct list_node *node = queries->channels.first, *next; node; node = next) {
        struct channel *channel = CONTAINER_OF(node, struct channel, node);
        next = node->next;
        if (channel->sent && (!channel->wanted || channel->watch_error))
            ares_cancel(channel->ares);
        channel->watch_error = 0;
        if (!channel->sent && (channel->is_retired || channel->options.is_for_retries)) {
            list_remove(&queries->channels, node);
            rota__channel_close(channel);
        }
    }
}

static bool can_send(const struct queries *queries)
{
    return queries->unsent.first && queries->sent < MOST_QUERIES_SENT;
}

int64_t rota__queries_flush(struct queries *queries)
{
    for (sweep_channels(queries); can_send(queries); sweep_channels(queries)) {
        while (can_send(queries))
            send_query(CONTAINER_OF(list_take_first(&queries->unsent), struct query, node));
    }
    int64_t due = NEVER;
    LIST_FOR_EACH (&queries->channels, struct channel, node, channel) {
        int64_t left = channel->sent ? rota__time_to_timeout(channel->ares) : NEVER;
        int64_t at = left == NEVER ? NEVER : clock_now() + left + MILLISECOND;
        due = SMALLER(due, at);
    }
    return due;
}

void rota__queries_expire(struct queries *queries)
{
    LIST_FOR_EACH (&queries->channels, struct channel, node, channel) {
        if (channel->sent)
            rota__channel_expire(channel);
    }
}

bool rota__queries_are_awaited(const struct queries *queries)
{
    LIST_FOR_EACH (&queries->channels, struct channel, node, channel) {
        if (channel->wanted)
            return true;
    }
    return queries->unsent.first != NULL;
}

void rota__queries_note_change(struct queries *queries, enum conf_change change)
{
    if (change == CONF_UNCHANGED)
        return;
    queries->server_lists += change == CONF_HAS_NEW_SERVERS;
    LIST_FOR_EACH (&queries->channels, struct channel, node, channel)
        channel->is_retired = true;
}

void rota__queries_close(struct queries *queries)
{
    while (queries->channels.first)
        rota__channel_close(
            CONTAINER_OF(list_take_first(&queries->channels), struct channel, node));
    ASSERT(!queries->sent && !queries->unsent.first);
}
