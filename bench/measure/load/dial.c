/* Opens the client's connections. */
#include "bench/measure/load/load.h"

#include "bench/common/clock.h"
#include "bench/common/sockets.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

/* A batch fits any listen backlog. The kernel's search for a port slows sharply once half of an
 * address's ports are taken, so further connections come from further loopback addresses. */
enum { BATCH = 16, PORTS_PER_ADDRESS = 8000 };
/* Across a network each batch takes two round trips, so it is as large as the backlog allows. */
enum { LARGEST_REMOTE_BATCH = 512 };

bool tcp_prepare(int fd)
{
    int on = 1;
    struct linger reset = {.l_onoff = 1};
    return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0;
}

/* Only Linux answers for all of 127.0.0.0/8. */
static bool choose_source(int fd, size_t index)
{
#ifdef __linux__
    int on = 1;
    if (index < PORTS_PER_ADDRESS)
        return true;
    struct endpoint source = endpoint_from("0");
    source.ip.sin_addr.s_addr = htonl(INADDR_LOOPBACK + (uint32_t)(index / PORTS_PER_ADDRESS));
    return setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on) == 0 &&
           bind(fd, &source.any, source.length) == 0;
#else
    (void)fd, (void)index;
    return true;
#endif
}

/* A Unix socket says EAGAIN while the listener's backlog is full. */
static bool start_connecting(int fd, const struct endpoint *endpoint)
{
    for (int waits = 0; connect(fd, &endpoint->any, endpoint->length) < 0; waits++) {
        if (errno != EAGAIN || waits == STALL_SECONDS * 1000)
            return errno == EINPROGRESS;
        sleep_ns(MILLISECOND);
    }
    return true;
}

bool dial(struct load *load, struct wire *wire, size_t index)
{
    int family = load->endpoint.any.sa_family;
    int fd = socket_nonblocking(family, SOCK_STREAM);
    *wire = (struct wire){fd};
    if (fd < 0 || (family != AF_UNIX && !tcp_prepare(fd)) ||
        (!load->scenario->remote && family == AF_INET && !choose_source(fd, index)) ||
        !start_connecting(fd, &load->endpoint))
        return FAIL(load->problem, "connect: %s", strerror(errno));
    if (!scenario_has(load->scenario, TRAIT_TLS))
        return true;
    wire->tls = tls_new_client();
    return wire->tls || FAIL(load->problem, "OpenSSL could not make a client");
}

/* Sends or receives the greeting that proves a connection: one byte, or else one whole frame. */
static bool pass_greeting(struct load *load, struct wire *wire, short direction)
{
    const struct scenario *scenario = load->scenario;
    size_t left = scenario_has(scenario, TRAIT_FRAMED) ? scenario_get(scenario, AXIS_SIZE, 1) : 1;
    while (left) {
        char part[4096];
        size_t size = left < sizeof part - 1 ? left : sizeof part - 1;
        memset(part, '+', size);
        part[size] = '\0';
        ssize_t count =
            direction == POLLOUT ? wire_send(wire, part, size) : wire_receive(wire, part, size);
        if (strspn(part, "+") < size)
            return FAIL(load->problem, "it sent back the wrong bytes");
        if (count > 0) {
            left -= count;
            continue;
        }
        if (count == 0)
            return FAIL(load->problem, "it closed a connection");
        if (errno != EAGAIN)
            return FAIL(load->problem, "connect: %s", strerror(errno));
        struct pollfd wait = {wire->fd, wire_awaits(wire, direction)};
        if (poll(&wait, 1, STALL_SECONDS * 1000) == 0)
            return FAIL(load->problem, "it did not answer in %d s", STALL_SECONDS);
    }
    return true;
}

bool dial_all(struct load *load, struct wire *wires, size_t count, size_t first_index)
{
    bool server_speaks_first = load->scenario->workload->traffic == TRAFFIC_FANOUT;
    for (size_t i = 0; i < count; i++)
        wires[i] = (struct wire){.fd = -1};
    size_t batch = load->scenario->remote ? load->machine->backlog : BATCH;
    if (batch > LARGEST_REMOTE_BATCH)
        batch = LARGEST_REMOTE_BATCH;
    for (size_t start = 0; start < count; start += batch) {
        size_t end = start + batch < count ? start + batch : count;
        for (size_t i = start; i < end; i++)
            if (!dial(load, &wires[i], first_index + i))
                return false;
        for (size_t i = start; i < end && !server_speaks_first; i++)
            if (!pass_greeting(load, &wires[i], POLLOUT))
                return false;
        for (size_t i = start; i < end; i++)
            if (!pass_greeting(load, &wires[i], POLLIN))
                return false;
    }
    return true;
}
