#include "os/bind.h"

#include "os/sockaddr.h"
#include "os/system.h"

static int bind_to(int fd, const rota_address *address)
{
    return checked(bind(fd, (const struct sockaddr *)&address->storage, address->length));
}

#ifdef __linux__

int rota__bind_to_listen(int fd, const rota_address *address)
{
    return bind_to(fd, address);
}

#else

/* On the BSDs and macOS, SO_REUSEADDR overlooks everything but a listener on the very same address.
 * So each address that overlaps has to be tried in turn. */

#include <ifaddrs.h>
#include <string.h>
#include <unistd.h>

static bool is_in_use(union any_address address, in_port_t port, bool by_listener)
{
    int family = address.storage.ss_family;
    int probe = rota__socket(family, SOCK_STREAM);
    if (probe < 0)
        return false;
    address.v4.sin_port = port; /* which both families have in the same place */
    rota__set_socket_option(probe, SOL_SOCKET, SO_REUSEADDR, by_listener);
    if (family == AF_INET6)
        rota__set_socket_option(probe, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    socklen_t length = family == AF_INET ? sizeof address.v4 : sizeof address.v6;
    int error = checked(bind(probe, (const struct sockaddr *)&address, length));
    close(probe);
    return error == -EADDRINUSE;
}

static bool has_wildcard_listener(int family, in_port_t port)
{
    union any_address wildcard = {.storage.ss_family = (sa_family_t)family}, loopback = wildcard;
    if (family == AF_INET)
        loopback.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else
        loopback.v6.sin6_addr = in6addr_loopback;
    /* The first probe also fails for another user's listener on any one address. */
    return is_in_use(wildcard, port, true) && is_in_use(loopback, port, false);
}

static bool has_any_listener(int family, in_port_t port)
{
    bool found = has_wildcard_listener(family, port);
    struct ifaddrs *interfaces;
    if (found || getifaddrs(&interfaces) < 0)
        return found;
    for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next) {
        union any_address address = {0};
        if (!each->ifa_addr || each->ifa_addr->sa_family != family)
            continue;
        memcpy(&address, each->ifa_addr, each->ifa_addr->sa_len);
        found = is_in_use(address, port, true);
    }
    freeifaddrs(interfaces);
    return found;
}

static bool is_wildcard_of_both_families(int fd, const union any_address *address)
{
    return address->storage.ss_family == AF_INET6 &&
           IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr) &&
           rota__socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY) == 0;
}

static bool overlaps_listener(const union any_address *address)
{
    int family = address->storage.ss_family;
    const struct in6_addr *ipv6 = &address->v6.sin6_addr;
    if (family == AF_INET ? !address->v4.sin_addr.s_addr : IN6_IS_ADDR_UNSPECIFIED(ipv6))
        return has_any_listener(family, address->v4.sin_port);
    bool is_ipv4 = family == AF_INET || IN6_IS_ADDR_V4MAPPED(ipv6);
    return has_wildcard_listener(is_ipv4 ? AF_INET : AF_INET6, address->v4.sin_port);
}

static bool shares_port(int fd)
{
#ifdef SO_REUSEPORT_LB
    if (rota__socket_option(fd, SOL_SOCKET, SO_REUSEPORT_LB) > 0)
        return true;
#endif
    return rota__socket_option(fd, SOL_SOCKET, SO_REUSEPORT) > 0;
}

int rota__bind_to_listen(int fd, const rota_address *address)
{
    if (shares_port(fd) || rota__socket_option(fd, SOL_SOCKET, SO_REUSEADDR) <= 0)
        return bind_to(fd, address);
    union any_address any = {address->storage};
    /* Even without the option, FreeBSD lets this one stand beside IPv4's wildcard. */
    if (any.v4.sin_port && is_wildcard_of_both_families(fd, &any) &&
        has_any_listener(AF_INET, any.v4.sin_port))
        return -EADDRINUSE;
    /* This spares the probes if the port is unused, and makes the kernel choose one that is. */
    rota__set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 0);
    int error = bind_to(fd, address);
    rota__set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    return error != -EADDRINUSE || overlaps_listener(&any) ? error : bind_to(fd, address);
}

#endif
