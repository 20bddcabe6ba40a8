/* Telling a broadcast from other datagrams, on the BSDs and macOS. They would send a reply from the
 * broadcast address if asked to. */
#include "base/compiler.h"
#include "os/datagram.h"

#ifdef IP_RECVDSTADDR

#include <ifaddrs.h>
#include <net/if.h>

static in_addr_t ip_of(const struct sockaddr *address)
{
    struct sockaddr_in v4 = {0};
    if (address && address->sa_family == AF_INET)
        memcpy(&v4, address, sizeof v4);
    return v4.sin_addr.s_addr;
}

/* The address of the interface that broadcasts to `ip`, or else `ip`. 0 if that is unknown. */
static in_addr_t source_for(in_addr_t ip)
{
    struct ifaddrs *interfaces;
    if (ip == INADDR_BROADCAST || getifaddrs(&interfaces) < 0)
        return 0;
    in_addr_t source = ip;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        /* An alias with a full mask is its own broadcast address. */
        if (each->ifa_flags & IFF_BROADCAST && ip_of(each->ifa_broadaddr) == ip) {
            source = ip_of(each->ifa_addr);
            break;
        }
    }
    freeifaddrs(interfaces);
    return source;
}

void rota__datagram_find_reply_source(struct datagram_socket *socket, struct endpoint *local)
{
    /* The smallest subnet that has a broadcast address has two host bits, and it sets them all. */
    enum { HOST_BITS = 2, HOST_MASK = 3 };
    in_addr_t ip = endpoint_ipv4(local).s_addr;
    if (local->family != AF_INET || endpoint_is_multicast(local) || ~ntohl(ip) & HOST_MASK)
        return;
    in_addr_t *known = &socket->unicast[(ntohl(ip) >> HOST_BITS) % COUNT_OF(socket->unicast)];
    in_addr_t source = *known == ip ? ip : source_for(ip);
    if (source == ip)
        *known = ip;
    else if (source)
        endpoint_set_ipv4(local, &source);
    else
        *local = (struct endpoint){0};
}

#endif
