/* `rota-bench serve`: waits for one client. */
#include "bench/remote/remote.h"

#include "bench/remote/address.h"
#include "bench/remote/protocol.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BACKLOG = 8 };

/* An IPv6 address takes no IPv4 clients, on every system alike. */
static bool listen_at(int fd, const struct endpoint *address)
{
    int on = 1;
    return setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           (address->any.sa_family != AF_INET6 ||
            setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on) == 0) &&
           bind(fd, &address->any, address->length) == 0 && listen(fd, BACKLOG) == 0;
}

static bool own_address(int fd, struct endpoint *address, struct line *problem)
{
    address->length = sizeof address->ip6;
    return getsockname(fd, &address->any, &address->length) == 0 ||
           FAIL(problem, "getsockname: %s", strerror(errno));
}

static void announce(struct line line)
{
    puts(line.text);
    fflush(stdout);
}

/* Whoever fails to greet is turned away, and does not move the deadline. */
static bool await_client(int listener, int64_t timeout_ns, struct channel *channel,
                         struct line *problem)
{
    int64_t deadline = now_ns() + timeout_ns;
    while (await_events(listener, POLLIN, deadline)) {
        struct endpoint peer = {.length = sizeof peer.ip6};
        int fd = accept(listener, &peer.any, &peer.length);
        if (fd < 0 && (errno == EMFILE || errno == ENFILE))
            return FAIL(problem, "accept: %s", strerror(errno));
        if (fd < 0)
            continue;
        int64_t soon = now_ns() + CONNECT_SECONDS * SECOND;
        struct line why;
        if (protocol_greet(channel, fd, soon < deadline ? soon : deadline, &why)) {
            announce(line_of("Running workloads for %s.", endpoint_text(&peer).text));
            return true;
        }
        announce(line_of("Turned away %s: %s.", endpoint_text(&peer).text, why.text));
        channel_close(channel);
    }
    return FAIL(problem, "no client came in %s", quantity_exact(timeout_ns, UNIT_NANOSECONDS).text);
}

int remote_serve(struct session *session, const struct options *options, struct line *problem)
{
    struct line why;
    struct endpoint address;
    int listener = address_open(options->address, listen_at, &why);
    if (listener < 0 || !own_address(listener, &address, &why)) {
        *problem = line_of("cannot serve at %.80s: %s", options->address, why.text);
        return 2;
    }
    announce(line_of("Serving at %s", endpoint_text(&address).text));

    struct channel channel = {.fd = -1};
    int64_t timeout_ns = (int64_t)options->timeout_ns;
    bool met = await_client(listener, timeout_ns, &channel, problem);
    close(listener);
    /* The programs listen at the address that the client reached, and at no other. */
    bool served = met && own_address(channel.fd, &session->address, problem) &&
                  answer_requests(&channel, session, timeout_ns, problem);
    channel_close(&channel);
    if (served)
        announce(line_of("The run is over."));
    return served ? 0 : 1;
}
