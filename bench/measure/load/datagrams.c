/* The UDP client. Like a QUIC stack, it sends and receives each burst with segmentation offload,
 * where there is any. Every peer sends its burst, and then every peer receives. */
#include "bench/measure/load/load.h"

#include "bench/common/clock.h"
#include "bench/common/pattern.h"
#include "bench/common/sockets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef __linux__
#include <netinet/udp.h>
#endif

enum { MAX_SEGMENTS = 64, MAX_PAYLOAD = 65507, LOSS_SECONDS = 2 };

/* Positions are offsets into the pattern, where each peer starts at a different place. */
struct peer {
    int fd;
    uint64_t sent, received;
};

struct client {
    size_t size, per_send;
    bool offloads;
    char buffer[MAX_PAYLOAD + 1];
    size_t count;
    struct peer peers[];
};

/* Has sends cut into datagrams of `size`, or not at all if that is 0. Returns false if it cannot.
 */
static bool set_offload(int fd, size_t size)
{
#ifdef UDP_SEGMENT
    setsockopt(fd, SOL_UDP, UDP_GRO, &(int){1}, sizeof(int));
    return setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){(int)size}, sizeof(int)) == 0;
#else
    (void)fd, (void)size;
    return false;
#endif
}

/* After a failed send: offload cannot fragment, and some devices cannot do it at all. Returns
 * whether to try again. */
static bool give_up_offload(struct client *client)
{
    if (!client->offloads || (errno != EINVAL && errno != EMSGSIZE && errno != EIO))
        return false;
    for (size_t i = 0; i < client->count; i++)
        set_offload(client->peers[i].fd, 0);
    client->offloads = false;
    return true;
}

static bool send_burst(struct load *load, struct peer *peer, size_t datagrams)
{
    struct client *client = load->state;
    while (datagrams) {
        size_t most = client->offloads ? client->per_send : 1;
        size_t count = datagrams < most ? datagrams : most;
        if (send(peer->fd, pattern_at(peer->sent), count * client->size, 0) < 0) {
            if (!give_up_offload(client))
                return FAIL(load->problem, "send: %s", strerror(errno));
            continue;
        }
        peer->sent += count * client->size;
        datagrams -= count;
    }
    return true;
}

static bool receive_burst(struct load *load, struct peer *peer)
{
    struct client *client = load->state;
    while (peer->received < peer->sent) {
        ssize_t count = recv(peer->fd, client->buffer, sizeof client->buffer, 0);
        if (count < 0 && errno == EINTR)
            continue; /* the tool was suspended and resumed */
        if (count < 0 && errno == EAGAIN)
            return FAIL(load->problem,
                        "datagrams were lost; a smaller --depth may fit the buffers");
        if (count < 0)
            return FAIL(load->problem, "recv: %s", strerror(errno));
        if (count % client->size || !pattern_matches(peer->received, client->buffer, count))
            return FAIL(load->problem, "it lost a datagram or sent back the wrong bytes");
        peer->received += count;
        load->bytes += count;
        load->operations += count / client->size;
    }
    return true;
}

static bool run(struct load *load, int64_t duration_ns)
{
    struct client *client = load->state;
    size_t depth = scenario_depth(load->scenario);
    int64_t now = now_ns();
    for (int64_t deadline = now + duration_ns; now < deadline;) {
        int64_t start = now;
        for (size_t i = 0; i < client->count; i++)
            if (!send_burst(load, &client->peers[i], depth))
                return false;
        for (size_t i = 0; i < client->count; i++)
            if (!receive_burst(load, &client->peers[i]))
                return false;
        now = now_ns();
        samples_add(load->samples, now - start);
    }
    return true;
}

static bool add_peer(struct load *load)
{
    struct client *client = load->state;
    struct timeval patience = {.tv_sec = LOSS_SECONDS};
    int fd = socket_blocking(load->endpoint.any.sa_family, SOCK_DGRAM);
    if (fd < 0)
        return FAIL(load->problem, "socket: %s", strerror(errno));
    uint64_t start = pattern_start(client->count);
    client->peers[client->count++] = (struct peer){fd, start, start};
    if (connect(fd, &load->endpoint.any, load->endpoint.length) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0)
        return FAIL(load->problem, "connect: %s", strerror(errno));

    widen_datagram_buffers(fd);
    if (!set_offload(fd, client->size))
        client->offloads = false;
    return true;
}

static bool open_client(struct load *load)
{
    size_t count = scenario_get(load->scenario, AXIS_CONNECTIONS, 1);
    struct client *client = load->state = calloc(1, sizeof *client + count * sizeof *client->peers);
    if (!client)
        return FAIL(load->problem, "out of memory");
    size_t size = client->size = scenario_get(load->scenario, AXIS_SIZE, 1);
    client->per_send = MAX_PAYLOAD / size < MAX_SEGMENTS ? MAX_PAYLOAD / size : MAX_SEGMENTS;
    client->offloads = true;
    while (client->count < count)
        if (!add_peer(load))
            return false;
    return true;
}

static void close_client(struct load *load)
{
    struct client *client = load->state;
    for (size_t i = 0; client && i < client->count; i++)
        close(client->peers[i].fd);
    free(client);
}

const struct load_driver datagram_driver = {open_client, run, close_client};
