/* The client for stream workloads: one thread, which waits for edges. */
#include "bench/measure/load/load.h"

#include "bench/common/clock.h"
#include "bench/common/pattern.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Positions are offsets into the pattern, where each connection starts at a different place. */
struct connection {
    uint64_t sent, send_until;
    uint64_t received, reply_ends;
    uint64_t issued, answered; /* requests in this run */
    int64_t issued_at;
};

struct client {
    struct load *load;
    enum traffic traffic;
    const struct setting *sizes;
    uint64_t depth, burst;
    struct poller *poller;
    size_t count, idle_count;
    struct wire *wires; /* the active ones, then the idle */
    struct connection *connections;

    int64_t start, deadline, now;
    uint64_t in_flight;
    /* At a fixed rate, request k is due `k * gap_ns` after the start, on connection k % count.
     * The requests of a burst are all due with its first. */
    double gap_ns;
    uint64_t due, due_in_all;
};

/* Each connection takes the sizes in turn, so a mix is the same whichever server is faster. */
static uint32_t request_size(const struct client *client, size_t index, uint64_t request)
{
    const struct setting *sizes = client->sizes;
    return sizes->parts[sizes->count == 1 ? 0 : (index + request) % sizes->count];
}

static int64_t due_time(const struct client *client, uint64_t request)
{
    return client->start + (int64_t)((double)(request - request % client->burst) * client->gap_ns);
}

static bool watch(struct client *client, size_t index, unsigned interest)
{
    return poller_add(client->poller, client->wires[index].fd, interest | POLLER_EDGE,
                      &client->connections[index]) ||
           FAIL(client->load->problem, "cannot watch a socket: %s", strerror(errno));
}

static bool flush(struct client *client, size_t index)
{
    struct connection *connection = &client->connections[index];
    return wire_send_pattern(&client->wires[index], &connection->sent, connection->send_until,
                             client->load->problem);
}

static void expect_reply(struct client *client, size_t index)
{
    struct connection *connection = &client->connections[index];
    if (connection->issued == connection->answered)
        connection->reply_ends =
            connection->received + request_size(client, index, connection->issued);
    connection->issued++;
    connection->issued_at = client->now;
    client->in_flight++;
}

/* Sends requests until the connection has issued `total` in this run. */
static bool issue(struct client *client, size_t index, uint64_t total)
{
    struct connection *connection = &client->connections[index];
    while (connection->issued < total) {
        connection->send_until += request_size(client, index, connection->issued);
        expect_reply(client, index);
        for (size_t i = 1; client->traffic == TRAFFIC_FANOUT && i < client->count; i++)
            expect_reply(client, i);
    }
    return flush(client, index);
}

static bool reconnect(struct client *client, size_t index)
{
    struct wire *wire = &client->wires[index];
    wire_close(wire);
    return dial(client->load, wire, index) && watch(client, index, POLLER_READ | POLLER_WRITE);
}

/* Sends whatever the workload allows this connection to send next. */
static bool advance(struct client *client, size_t index)
{
    const struct connection *connection = &client->connections[index];
    uint64_t window = connection->answered + client->depth;
    if (client->gap_ns > 0) {
        uint64_t due = (client->due + client->count - 1 - index) / client->count;
        return issue(client, index, due < window ? due : window);
    }
    if (client->now >= client->deadline) {
        /* Stop, once this connection has sent each size equally often. */
        uint64_t sizes = client->sizes->count;
        uint64_t last = (connection->issued + sizes - 1) / sizes * sizes;
        if (last == connection->issued)
            return true;
        window = last < window ? last : window;
    }
    if (client->traffic == TRAFFIC_FANOUT)
        return client->in_flight || issue(client, 0, window);
    if (client->traffic != TRAFFIC_STREAM && connection->answered < connection->issued)
        return true;
    if (client->traffic == TRAFFIC_CHURN && !reconnect(client, index))
        return false;
    return issue(client, index, window);
}

static void count_replies(struct client *client, size_t index)
{
    struct connection *connection = &client->connections[index];
    while (connection->answered < connection->issued &&
           connection->received >= connection->reply_ends) {
        uint64_t request = connection->answered++;
        connection->reply_ends += request_size(client, index, connection->answered);
        client->in_flight--;
        client->load->operations++;
        if (client->gap_ns > 0)
            samples_add(client->load->samples,
                        client->now - due_time(client, request * client->count + index));
        else if (connection->answered == connection->issued && client->traffic != TRAFFIC_STREAM)
            samples_add(client->load->samples, client->now - connection->issued_at);
    }
}

static bool receive(struct client *client, size_t index)
{
    struct connection *connection = &client->connections[index];
    const struct connection *sender =
        client->traffic == TRAFFIC_FANOUT ? client->connections : connection;
    uint64_t before = connection->received;
    if (!wire_receive_pattern(&client->wires[index], &connection->received, sender->sent,
                              client->load->problem))
        return false;
    client->load->bytes += connection->received - before;
    client->now = now_ns();
    count_replies(client, index);
    return advance(client, index);
}

static bool release_due_requests(struct client *client)
{
    assert(client->count > 0);
    uint64_t first = client->due;
    while (client->due < client->due_in_all && due_time(client, client->due) <= client->now)
        client->due += client->burst;
    /* Each connection sends its whole share at once. */
    for (uint64_t request = first; request < client->due && request < first + client->count;
         request++)
        if (!advance(client, (size_t)(request % client->count)))
            return false;
    return true;
}

/* A paced client with a core of its own never sleeps, as waking would count against the server. */
static int wait_ms(struct client *client)
{
    if (client->gap_ns > 0 && scenario_is_apart(client->load->scenario))
        return 0;
    if (client->due < client->due_in_all)
        poller_wake_at(client->poller, due_time(client, client->due));
    return 1000;
}

/* Returns how many sockets were ready, or -1. */
static int turn(struct client *client)
{
    struct poller_event events[POLLER_EVENTS];
    int64_t before = client->now;
    int timeout = wait_ms(client);
    int count = poller_wait(client->poller, events, timeout);
    int sockets = count > 0 ? count : 0;
    for (int i = 0; i < count; i++) {
        size_t index = (struct connection *)events[i].tag - client->connections;
        if ((events[i].readable && !receive(client, index)) || !flush(client, index))
            return -1;
    }
    client->now = now_ns();
    if (!sockets && !timeout)
        client->load->spun_ns += client->now - before;
    if (!release_due_requests(client))
        return -1;
    client->now = now_ns();
    return sockets;
}

/* Past the deadline, a server that has fallen behind is not asked to catch up. Each request that it
 * never got counts as having waited until now, and then for a round trip. */
static void abandon_backlog(struct client *client)
{
    int64_t answered_at = client->now + client->load->round_trip_ns;
    for (uint64_t request = 0; request < client->due; request++)
        if (request / client->count >= client->connections[request % client->count].issued)
            samples_add(client->load->samples, answered_at - due_time(client, request));
    client->due = client->due_in_all = 0;
}

static bool begin(struct client *client, int64_t duration_ns)
{
    uint32_t rate = client->load->scenario->rate;
    client->start = client->now = now_ns();
    client->deadline = client->start + duration_ns;
    client->gap_ns = rate ? (double)SECOND / rate : 0;
    client->due = 0;
    client->due_in_all = 0;
    if (rate) {
        uint64_t last = (uint64_t)((double)duration_ns / client->gap_ns);
        client->due_in_all = (last / client->burst + 1) * client->burst;
    }
    /* The last burst gets as long as the others. */
    if (rate && client->burst > 1)
        client->deadline = due_time(client, client->due_in_all);
    client->load->spun_ns = client->load->trailing_ns = 0;
    for (size_t i = 0; i < client->count; i++)
        client->connections[i].issued = client->connections[i].answered = 0;
    for (size_t i = 0; i < client->count; i++)
        if (!advance(client, i))
            return false;
    return release_due_requests(client);
}

static bool run(struct load *load, int64_t duration_ns)
{
    struct client *client = load->state;
    if (!begin(client, duration_ns))
        return false;
    int64_t last_heard = client->now;
    while (client->in_flight || client->due < client->due_in_all) {
        int sockets = turn(client);
        if (sockets < 0)
            return false;
        if (sockets || !client->in_flight)
            last_heard = client->now;
        if (client->now - last_heard > STALL_SECONDS * SECOND)
            return FAIL(load->problem, "it did not answer in %d s", STALL_SECONDS);
        if (client->due && client->due == client->due_in_all && client->now > client->deadline)
            abandon_backlog(client);
    }
    int64_t overrun = client->now - client->deadline;
    if (load->scenario->rate && overrun > 0)
        load->trailing_ns = overrun < load->round_trip_ns ? overrun : load->round_trip_ns;
    if (client->burst > 1 && client->now < client->deadline)
        sleep_ns(client->deadline - client->now);
    return true;
}

static bool open_client(struct load *load)
{
    const struct scenario *scenario = load->scenario;
    struct client *client = load->state = calloc(1, sizeof *client);
    if (!client)
        return FAIL(load->problem, "out of memory");
    size_t count = scenario_get(scenario, AXIS_CONNECTIONS, 1);
    client->load = load;
    client->traffic = scenario->workload->traffic;
    client->sizes = &scenario->settings[AXIS_SIZE];
    client->depth = scenario_depth(scenario);
    client->burst = scenario_get(scenario, AXIS_BURST, 1);
    client->poller = poller_new();
    client->connections = calloc(count, sizeof *client->connections);
    client->wires = calloc(count + scenario_get(scenario, AXIS_IDLE, 0), sizeof *client->wires);
    if (!client->poller || !client->connections || !client->wires)
        return FAIL(load->problem, "cannot start the client: %s", strerror(errno));

    client->count = count;
    if (!dial_all(load, client->wires, count, 0))
        return false;
    /* A Unix socket reports every send that its peer reads, so ask only if one can block. */
    bool may_block = scenario_get(scenario, AXIS_SIZE, 1) * client->depth > 2048;
    for (size_t i = 0; i < count; i++) {
        struct connection *connection = &client->connections[i];
        if (client->traffic != TRAFFIC_FANOUT)
            connection->sent = connection->send_until = connection->received = pattern_start(i);
        if (!watch(client, i, may_block ? POLLER_READ | POLLER_WRITE : POLLER_READ))
            return false;
    }
    return true;
}

bool streams_add_idle(struct load *load, size_t count)
{
    struct client *client = load->state;
    client->idle_count = count;
    return dial_all(load, client->wires + client->count, count, client->count);
}

static void close_client(struct load *load)
{
    struct client *client = load->state;
    if (!client)
        return;
    poller_free(client->poller);
    for (size_t i = 0; i < client->count + client->idle_count; i++)
        wire_close(&client->wires[i]);
    free(client->wires);
    free(client->connections);
    free(client);
}

const struct load_driver stream_driver = {open_client, run, close_client};
