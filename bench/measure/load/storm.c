/* A storm of new connections, each with one request, beside a quiet client. One core cannot make
 * connections faster than another takes them, so the server is paused while the storm gathers.
 * A run is one storm, timed from when the server resumes until the last reply. */
#include "bench/measure/load/load.h"

#include "bench/common/clock.h"
#include "bench/common/pattern.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_DIVISOR = 5 };

/* Positions are offsets into the pattern, where each connection starts at a different place. */
struct arrival {
    struct wire wire;
    uint64_t sent, received, end;
};

struct storm {
    struct load *load;
    struct poller *poller;
    size_t size;
    size_t count, dialled, answered;
    struct arrival arrivals[];
};

static bool send_request(struct storm *storm, struct arrival *arrival)
{
    return wire_send_pattern(&arrival->wire, &arrival->sent, arrival->end, storm->load->problem);
}

static bool dial_next(struct storm *storm)
{
    size_t index = storm->dialled++;
    struct arrival *arrival = &storm->arrivals[index];
    arrival->sent = arrival->received = pattern_start(index);
    arrival->end = arrival->sent + storm->size;
    if (!dial(storm->load, &arrival->wire, index))
        return false;
    return poller_add(storm->poller, arrival->wire.fd, POLLER_READ | POLLER_WRITE | POLLER_EDGE,
                      arrival) ||
           FAIL(storm->load->problem, "cannot watch a socket: %s", strerror(errno));
}

/* A connection that found the backlog full would try again only after a second. */
static bool fill_backlog(struct storm *storm)
{
    while (storm->dialled < storm->count &&
           storm->dialled - storm->answered < storm->load->machine->backlog)
        if (!dial_next(storm) || !send_request(storm, &storm->arrivals[storm->dialled - 1]))
            return false;
    return true;
}

/* Across a network, a socket can send only a round trip after it was dialled. One that takes
 * longer than a first retry is left to join the storm late. */
static void await_connections(const struct storm *storm)
{
    int64_t deadline = now_ns() + SECOND;
    for (size_t i = 0; i < storm->dialled; i++)
        await_events(storm->arrivals[i].wire.fd, POLLOUT, deadline);
}

/* Leaves the server paused. TLS clients are accepted first, so that what it then finds is every
 * handshake ready to begin, however few connections it accepts at a time. */
static bool gather(struct storm *storm)
{
    while (scenario_has(storm->load->scenario, TRAIT_TLS) && storm->dialled < storm->count) {
        if (!dial_next(storm))
            return false;
        if (storm->dialled % storm->load->machine->backlog == 0)
            storm->load->host->await_idle();
    }
    await_connections(storm);
    storm->load->host->await_idle();
    storm->load->host->pause();
    if (!fill_backlog(storm))
        return false;
    await_connections(storm);
    for (size_t i = 0; i < storm->dialled; i++)
        if (!send_request(storm, &storm->arrivals[i]))
            return false;
    return true;
}

static bool advance(struct storm *storm, struct arrival *arrival, bool readable)
{
    bool was_answered = arrival->received == arrival->end;
    if (!send_request(storm, arrival))
        return false;
    if (readable && !wire_receive_pattern(&arrival->wire, &arrival->received, arrival->sent,
                                          storm->load->problem))
        return false;
    storm->answered += !was_answered && arrival->received == arrival->end;
    return true;
}

static bool await_replies(struct storm *storm)
{
    while (storm->answered < storm->count) {
        struct poller_event events[POLLER_EVENTS];
        int count = poller_wait(storm->poller, events, STALL_SECONDS * 1000);
        if (count == 0)
            return FAIL(storm->load->problem, "it did not answer in %d s", STALL_SECONDS);
        for (int i = 0; i < count; i++)
            if (!advance(storm, events[i].tag, events[i].readable))
                return false;
        if (!fill_backlog(storm))
            return false;
    }
    return true;
}

static bool release(struct storm *storm)
{
    struct load *load = storm->load;
    struct usage start = usage_now(load->host);
    load->host->resume();
    if (!quiet_start(load, INT64_MAX))
        return false;
    /* Lets the quiet client begin, if it has no priority. */
    sched_yield();
    bool answered = await_replies(storm);
    usage_add_since(&load->used, &start, load->host);
    load->operations = storm->answered;
    return quiet_finish(load) && answered;
}

static bool run(struct load *load, int64_t duration_ns)
{
    (void)duration_ns;
    struct storm *storm = load->state;
    storm->count = scenario_get(load->scenario, AXIS_CONNECTIONS, 1);
    if (load->warming_up)
        storm->count = (storm->count + WARM_UP_DIVISOR - 1) / WARM_UP_DIVISOR;
    storm->dialled = storm->answered = 0;
    bool ran = gather(storm) && release(storm);
    for (size_t i = 0; i < storm->dialled; i++)
        wire_close(&storm->arrivals[i].wire);
    return ran;
}

static bool open_storm(struct load *load)
{
    size_t count = scenario_get(load->scenario, AXIS_CONNECTIONS, 1);
    struct storm *storm = load->state = calloc(1, sizeof *storm + count * sizeof *storm->arrivals);
    if (!storm)
        return FAIL(load->problem, "out of memory");
    storm->load = load;
    storm->size = scenario_get(load->scenario, AXIS_SIZE, 1);
    storm->poller = poller_new();
    if (!storm->poller)
        return FAIL(load->problem, "cannot start the client: %s", strerror(errno));
    return quiet_open(load);
}

static void close_storm(struct load *load)
{
    struct storm *storm = load->state;
    quiet_close(load);
    if (storm)
        poller_free(storm->poller);
    free(storm);
}

const struct load_driver storm_driver = {open_storm, run, close_storm};
