/* A UDP socket's membership of multicast groups. */
#include "base/text.h"
#include "os/datagram.h"
#include "os/system.h"

#include <net/if.h>

int rota__interface_index(const char *name)
{
    if (!name)
        return 0;
    char trimmed[IF_NAMESIZE];
    bool fits = copy_trimmed(trimmed, sizeof trimmed, name, strlen(name));
    unsigned index = fits ? if_nametoindex(trimmed) : 0;
    return index ? (int)index : -ENODEV;
}

#ifdef MCAST_JOIN_GROUP
static void write_request_address(const struct endpoint *endpoint, struct sockaddr_storage *address)
{
    socklen_t length = rota__endpoint_write(endpoint, endpoint->family, address);
#ifndef __linux__
    address->ss_len = (uint8_t)length;
#endif
    (void)length;
}
#endif

static int set_ipv4_membership(int fd, const struct endpoint *group, int index, bool member)
{
#ifdef MCAST_JOIN_GROUP
    /* On FreeBSD and macOS, only the older request leaves the interface to the system. */
    if (index) {
        struct group_req request = {.gr_interface = (uint32_t)index};
        write_request_address(group, &request.gr_group);
        int name = member ? MCAST_JOIN_GROUP : MCAST_LEAVE_GROUP;
        return checked(setsockopt(fd, IPPROTO_IP, name, &request, sizeof request));
    }
#endif
#ifdef __OpenBSD__
    struct ip_mreqn request = {.imr_multiaddr = endpoint_ipv4(group), .imr_ifindex = index};
#else
    /* RFC 1724: 0.0.0.0/8 holds indexes. */
    struct ip_mreq request = {endpoint_ipv4(group), {htonl(index)}};
#endif
    int name = member ? IP_ADD_MEMBERSHIP : IP_DROP_MEMBERSHIP;
    return checked(setsockopt(fd, IPPROTO_IP, name, &request, sizeof request));
}

static int set_membership(int fd, const struct endpoint *group, int index, bool member)
{
    if (group->family == AF_INET)
        return set_ipv4_membership(fd, group, index, member);
    struct ipv6_mreq request = {group->ip, (unsigned)index};
    int name = member ? IPV6_JOIN_GROUP : IPV6_LEAVE_GROUP;
    return checked(setsockopt(fd, IPPROTO_IPV6, name, &request, sizeof request));
}

/* Returns the interface's index. */
static int prepare_request(int fd, const struct endpoint *group, const char *interface)
{
    if (group->family == AF_INET && !rota__takes_ipv4_options(fd))
        return -ENOTSUP;
    return rota__interface_index(interface);
}

/* The addresses are valid, so EINVAL means a membership of the other kind, or none. */
static int translate_error(int error, bool member)
{
    if (error == -EINVAL)
        return member ? -EADDRINUSE : -EADDRNOTAVAIL;
    return error;
}

int rota__datagram_set_membership(int fd, const struct endpoint *group, const char *interface,
                                  bool member)
{
    int index = prepare_request(fd, group, interface);
    return translate_error(index < 0 ? index : set_membership(fd, group, index, member), member);
}

#ifdef MCAST_JOIN_SOURCE_GROUP

static int request_source(int fd, int name, const struct endpoint *group,
                          const struct endpoint *source, int index)
{
    struct group_source_req request = {.gsr_interface = (uint32_t)index};
    write_request_address(group, &request.gsr_group);
    write_request_address(source, &request.gsr_source);
    int level = group->family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;
    return checked(setsockopt(fd, level, name, &request, sizeof request));
}

#endif

#ifdef __linux__

/* Unblocking a source that nobody can have blocked tells the two kinds of membership apart: it is
 * EINVAL for chosen sources, or for no membership. MCAST_MSFILTER cannot be asked about the
 * interface that the system chose. */
static bool has_no_chosen_source(int fd, const struct endpoint *group, int index)
{
    return request_source(fd, MCAST_UNBLOCK_SOURCE, group, group, index) == -EADDRNOTAVAIL;
}

static int set_source(int fd, const struct endpoint *group, const struct endpoint *source,
                      int index, bool member)
{
    /* Linux would narrow a membership for every source, even in a leave that then fails. */
    if (has_no_chosen_source(fd, group, index))
        return -EINVAL;
    if (!member)
        return request_source(fd, MCAST_LEAVE_SOURCE_GROUP, group, source, index);
    int error = request_source(fd, MCAST_JOIN_SOURCE_GROUP, group, source, index);
    /* It joins the group first, and stays in it if there is then no room for the source. */
    if (error == -ENOBUFS && has_no_chosen_source(fd, group, index))
        set_membership(fd, group, index, false);
    return error == -EADDRNOTAVAIL ? -EADDRINUSE : error;
}

#elif defined(MCAST_JOIN_SOURCE_GROUP)

static int set_source(int fd, const struct endpoint *group, const struct endpoint *source,
                      int index, bool member)
{
    if (index) {
        int name = member ? MCAST_JOIN_SOURCE_GROUP : MCAST_LEAVE_SOURCE_GROUP;
        return request_source(fd, name, group, source, index);
    }
    /* Only IPv4's older request leaves the interface to the system. */
    if (group->family != AF_INET)
        return -ENOTSUP;
    struct ip_mreq_source request = {.imr_multiaddr = endpoint_ipv4(group),
                                     .imr_sourceaddr = endpoint_ipv4(source)};
    int name = member ? IP_ADD_SOURCE_MEMBERSHIP : IP_DROP_SOURCE_MEMBERSHIP;
    return checked(setsockopt(fd, IPPROTO_IP, name, &request, sizeof request));
}

#else

static int set_source(int fd, const struct endpoint *group, const struct endpoint *source,
                      int index, bool member)
{
    (void)fd, (void)group, (void)source, (void)index, (void)member;
    return -ENOTSUP;
}

#endif

int rota__datagram_set_source_membership(int fd, const struct endpoint *group,
                                         const struct endpoint *source, const char *interface,
                                         bool member)
{
    int index = prepare_request(fd, group, interface);
    return translate_error(index < 0 ? index : set_source(fd, group, source, index, member),
                           member);
}
