/* Connecting a UDP socket that has no port yet. If nobody has the peer's port on this machine, the
 * kernel may choose that very port. The socket would then hear its own datagrams as answers, and
 * keep the port from the server. */
#include "os/datagram.h"
#include "os/sockaddr.h"
#include "os/system.h"

#include <net/if.h>

enum { ATTEMPTS = 32 };

/* All zero if it has none. */
static struct endpoint endpoint_of(int fd, bool peer)
{
    rota_address address;
    struct endpoint endpoint = {0};
    if (rota__address_of_socket(fd, peer, &address) == 0)
        endpoint_read(&endpoint, &address.storage);
    return endpoint;
}

static bool is_own_peer(int fd)
{
    struct endpoint local = endpoint_of(fd, false), peer = endpoint_of(fd, true);
    return local.port && memcmp(&local, &peer, sizeof local) == 0;
}

/* Linux gives up a port that it chose, and forgets the socket's device too. */
static int disconnect(int fd)
{
#ifdef __linux__
    char device[IF_NAMESIZE];
    socklen_t length = sizeof device;
    if (getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, &length) < 0)
        length = 0;
    const struct sockaddr nobody = {.sa_family = AF_UNSPEC};
    int error = checked(connect(fd, &nobody, sizeof nobody));
    socklen_t left = sizeof device;
    if (error || !length ||
        (getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, &left) == 0 && left))
        return error;
    return checked(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, length));
#else
    (void)fd;
    return -ECONNREFUSED;
#endif
}

int rota__datagram_connect(int fd, const struct sockaddr *peer, socklen_t length)
{
    bool had_port = endpoint_of(fd, false).port != 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int error = checked(connect(fd, peer, length));
        if (error || had_port || !is_own_peer(fd) || (error = disconnect(fd)) != 0)
            return error;
    }
    return -ECONNREFUSED;
}
