/* The options of a UDP socket. */
#ifdef __APPLE__
#define __APPLE_USE_RFC_3542
#endif

#include "base/compiler.h"
#include "os/datagram.h"
#include "os/system.h"

#include <limits.h>

#ifdef __linux__
#include "os/linux_udp.h"

#include <linux/sock_diag.h>
#endif

enum { DEFAULT_KERNEL_BUFFER = 1 << 20, SMALLEST_KERNEL_BUFFER = 1 << 16 };

/* Stands for an option that this kernel does not have. */
#define MISSING (-1)

#ifndef IP_RECVTOS
#define IP_RECVTOS MISSING
#endif
#ifndef IP_RECVDSTADDR
#define IP_RECVDSTADDR IP_PKTINFO
#endif
#ifndef IP_DONTFRAG
#define IP_DONTFRAG MISSING
#endif

/* One setting in each protocol's spelling. An IPv6 socket may carry IPv4 too, but only some kernels
 * take IPv4's options on it. */
static int set_for_ip(const struct datagram_socket *socket, int ipv4, int ipv6, int value)
{
    int error =
        ipv4 == MISSING ? -ENOTSUP : rota__set_socket_option(socket->fd, IPPROTO_IP, ipv4, value);
    if (socket->family == AF_INET)
        return error;
    return rota__set_socket_option(socket->fd, IPPROTO_IPV6, ipv6, value);
}

static int set_for_multicast(const struct datagram_socket *socket, int ipv4, int ipv6, int value)
{
#ifdef __OpenBSD__
    /* It takes IPv4's hop limit and loopback switch only as single bytes. */
    if (socket->family == AF_INET)
        return checked(setsockopt(socket->fd, IPPROTO_IP, ipv4, &(uint8_t){(uint8_t)value}, 1));
#endif
    return set_for_ip(socket, ipv4, ipv6, value);
}

/* Whether the socket can carry IPv4 to which set_for_ip() makes no difference. */
static bool misses_ipv4(const struct datagram_socket *socket, const struct endpoint *target)
{
    return socket->family == AF_INET6 &&
           (target->family == AF_INET || endpoint_is_wildcard(target)) &&
           !rota__takes_ipv4_options(socket->fd) &&
           rota__socket_option(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY) == 0;
}

/* Linux lowers a size that is too large; the others refuse it. */
static void size_buffer(int fd, int name, size_t asked)
{
    int size = asked ? (int)SMALLER(asked, INT_MAX / 2) : DEFAULT_KERNEL_BUFFER;
    if (!asked && rota__socket_option(fd, SOL_SOCKET, name) >= size)
        return;
    while (rota__set_socket_option(fd, SOL_SOCKET, name, size) && size > SMALLEST_KERNEL_BUFFER)
        size /= 2;
}

static int forbid_fragments(const struct datagram_socket *socket)
{
#ifdef __linux__
    /* The program does its own probing, so the kernel's guess at the path must not limit it. */
    return set_for_ip(socket, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_PROBE);
#else
    return set_for_ip(socket, IP_DONTFRAG, IPV6_DONTFRAG, 1);
#endif
}

static int set_multicast_interface(const struct datagram_socket *socket, const char *name)
{
    int index = rota__interface_index(name);
    if (index <= 0)
        return index;
#ifdef __NetBSD__
    struct in_addr request = {htonl(index)}; /* RFC 1724: 0.0.0.0/8 holds indexes */
#else
    struct ip_mreqn request = {.imr_ifindex = index};
#endif
    int error =
        checked(setsockopt(socket->fd, IPPROTO_IP, IP_MULTICAST_IF, &request, sizeof request));
    if (socket->family == AF_INET)
        return error;
    return rota__set_socket_option(socket->fd, IPPROTO_IPV6, IPV6_MULTICAST_IF, index);
}

/* A socket has one form of stamp, so a form that another holder chose is left as it is. */
static int ask_for_stamps(int fd)
{
    static const int forms[] = {
#ifdef SO_TIMESTAMPNS
        SO_TIMESTAMPNS,
#endif
        SO_TIMESTAMP,
#ifdef SO_TIMESTAMP_NEW
        SO_TIMESTAMPNS_NEW,
        SO_TIMESTAMP_NEW,
#endif
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (rota__socket_option(fd, SOL_SOCKET, forms[i]) > 0)
            return 0;
    }
#ifdef SO_TIMESTAMPING_NEW
    /* One flag chooses between the old and the new layouts for both options. */
    if (rota__socket_option(fd, SOL_SOCKET, SO_TIMESTAMPING_NEW) > 0)
        return rota__set_socket_option(fd, SOL_SOCKET, SO_TIMESTAMPNS_NEW, 1);
#endif
    /* An emulator may know only SO_TIMESTAMP. */
    int error = rota__set_socket_option(fd, SOL_SOCKET, forms[0], 1);
    return error ? rota__set_socket_option(fd, SOL_SOCKET, SO_TIMESTAMP, 1) : 0;
}

static int apply_options(const struct datagram_socket *socket, const rota_udp_options *options)
{
    int error = set_multicast_interface(socket, options->multicast_interface);
    if (!error && options->multicast_hops)
        error = set_for_multicast(socket, IP_MULTICAST_TTL, IPV6_MULTICAST_HOPS,
                                  options->multicast_hops);
    if (!error && options->no_multicast_loop)
        error = set_for_multicast(socket, IP_MULTICAST_LOOP, IPV6_MULTICAST_LOOP, 0);
    if (!error && options->dscp)
        error = set_for_ip(socket, IP_TOS, IPV6_TCLASS, options->dscp << 2);
    if (!error && options->dont_fragment)
        error = forbid_fragments(socket);
    if (!error && options->broadcast)
        error = rota__set_socket_option(socket->fd, SOL_SOCKET, SO_BROADCAST, 1);
    if (!error && options->receive_times)
        error = ask_for_stamps(socket->fd);
    return error;
}

/* These options change which datagrams every holder of the socket reads, and where they end. */
static void configure_input(const struct datagram_socket *socket, bool merges)
{
#ifdef IPV6_MULTICAST_ALL
    /* Linux would otherwise deliver the groups that other sockets have joined. */
    set_for_ip(socket, IP_MULTICAST_ALL, IPV6_MULTICAST_ALL, 0);
#endif
#ifdef UDP_GRO
    if (merges)
        rota__set_socket_option(socket->fd, IPPROTO_UDP, UDP_GRO, 1);
#endif
    (void)socket;
    (void)merges;
}

int rota__datagram_configure(struct datagram_socket *socket, const rota_udp_options *options,
                             const struct endpoint *target, bool connects)
{
    /* A program that probes the path's MTU would be misled by fragments that arrive. */
    if (options->dont_fragment && misses_ipv4(socket, target))
        return -ENOTSUP;
    socket->dscp = options->dscp;
    socket->marks_each_message = options->dscp && misses_ipv4(socket, target);
    size_buffer(socket->fd, SO_RCVBUF, options->kernel_buffer);
    size_buffer(socket->fd, SO_SNDBUF, options->kernel_buffer);
    set_for_ip(socket, IP_RECVTOS, IPV6_RECVTCLASS, 1);
    if (!connects && endpoint_is_wildcard(target))
        set_for_ip(socket, IP_RECVDSTADDR, IPV6_RECVPKTINFO, 1);
    if (!socket->shared)
        configure_input(socket, !options->count_drops);
    return apply_options(socket, options);
}

void rota__datagram_learn_segmenting(struct datagram_socket *socket)
{
#ifdef UDP_SEGMENT
    /* A kernel that cannot segment a run would send it as one datagram, so it is asked first. */
    int segment = rota__socket_option(socket->fd, IPPROTO_UDP, UDP_SEGMENT);
    socket->largest_segment = segment >= 0 ? LARGEST_IPV4_DATAGRAM / 2 : 0;
    socket->always_segments = segment > 0;
#endif
    (void)socket;
}

/* SO_RXQ_OVFL would tell of drops only with the next datagram to be queued. */
int rota__datagram_drops(int fd, uint32_t *count)
{
#ifdef SO_MEMINFO
    uint32_t figures[SK_MEMINFO_DROPS + 1];
    socklen_t size = sizeof figures;
    int error = checked(getsockopt(fd, SOL_SOCKET, SO_MEMINFO, figures, &size));
    if (error || size < sizeof figures)
        return !error || error == -ENOPROTOOPT ? -ENOTSUP : error;
    *count = figures[SK_MEMINFO_DROPS];
    return 0;
#else
    (void)fd;
    (void)count;
    return -ENOTSUP;
#endif
}
