/* The UDP client. Like a QUIC stack, it sends and receives each burst with segmentation offload. */
#include "bench/measure/load/load.h"

#include "bench/common/clock.h"
#include "bench/common/pattern.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_SEGMENTS = 64, MAX_PAYLOAD = 65507, LOSS_SECONDS = 2 };

struct client {
    int fd;
    size_t size, per_send;
    uint64_t sent, received;
    char buffer[MAX_PAYLOAD + 1];
};

static bool send_burst(struct load *load, size_t datagrams)
{
    struct client *client = load->state;
    while (datagrams) {
        size_t count = datagrams < client->per_send ? datagrams : client->per_send;
        if (send(client->fd, pattern_at(client->sent), count * client->size, 0) < 0)
            return FAIL(load->problem, "send: %s", strerror(errno));
        client->sent += count * client->size;
        datagrams -= count;
    }
    return true;
}

static bool receive_burst(struct load *load)
{
    struct client *client = load->state;
    while (client->received < client->sent) {
        ssize_t count = recv(client->fd, client->buffer, sizeof client->buffer, 0);
        if (count < 0 && errno == EINTR)
            continue; /* the tool was suspended and resumed */
        if (count < 0 && errno == EAGAIN)
            return FAIL(load->problem,
                        "datagrams were lost; a smaller --depth may fit the buffers");
        if (count < 0)
            return FAIL(load->problem, "recv: %s", strerror(errno));
        if (count % client->size || !pattern_matches(client->received, client->buffer, count))
            return FAIL(load->problem, "it lost a datagram or sent back the wrong bytes");
        client->received += count;
        load->bytes += count;
        load->operations += count / client->size;
    }
    return true;
}

static bool run(struct load *load, int64_t duration_ns)
{
    size_t depth = scenario_get(load->scenario, AXIS_DEPTH, 1);
    int64_t now = now_ns();
    for (int64_t deadline = now + duration_ns; now < deadline;) {
        int64_t start = now;
        if (!send_burst(load, depth) || !receive_burst(load))
            return false;
        now = now_ns();
        samples_add(load->samples, now - start);
    }
    return true;
}

static bool open_client(struct load *load)
{
    struct client *client = load->state = calloc(1, sizeof *client);
    if (!client)
        return FAIL(load->problem, "out of memory");
    int on = 1;
    int size = (int)scenario_get(load->scenario, AXIS_SIZE, 1);
    struct timeval patience = {.tv_sec = LOSS_SECONDS};
    client->fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (client->fd < 0 || connect(client->fd, &load->endpoint.any, load->endpoint.length) < 0 ||
        setsockopt(client->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0)
        return FAIL(load->problem, "connect: %s", strerror(errno));

    widen_datagram_buffers(client->fd);
    client->size = size;
    client->per_send = MAX_PAYLOAD / size < MAX_SEGMENTS ? MAX_PAYLOAD / size : MAX_SEGMENTS;
    if (setsockopt(client->fd, SOL_UDP, UDP_SEGMENT, &size, sizeof size) < 0)
        client->per_send = 1;
    setsockopt(client->fd, SOL_UDP, UDP_GRO, &on, sizeof on);
    return true;
}

static void close_client(struct load *load)
{
    struct client *client = load->state;
    if (client && client->fd >= 0)
        close(client->fd);
    free(client);
}

const struct load_driver datagram_driver = {open_client, run, close_client};
