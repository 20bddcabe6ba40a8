/* UDP, as each kernel spells it. No call waits, even on a blocking socket. Failures are negative
 * errnos. */
#ifndef ROTA_OS_DATAGRAM_H
#define ROTA_OS_DATAGRAM_H

#include "rota.h"

#include <netinet/in.h>
#include <string.h>

enum {
    RUNS_PER_CALL = 32,
    SEGMENTS_PER_RUN = 64,
    LARGEST_IPV4_DATAGRAM = 65507,
    LARGEST_IPV6_DATAGRAM = 65527,
    /* Not a power of two, so that the slots' first lines do not compete in the cache. */
    RECEIVE_SLOT_SIZE = 65536 + 192,
    RECEIVE_AREA_SIZE = RUNS_PER_CALL * RECEIVE_SLOT_SIZE,
    MAPPED_PREFIX = 12,
};

/* An IP address and port, without padding, so that two can be compared as memory. IPv4 is held in
 * its mapped form. All zero is none. */
struct endpoint {
    struct in6_addr ip;
    uint32_t scope;
    uint16_t port; /* in network order */
    uint16_t family;
};

struct route {
    struct endpoint peer;
    struct endpoint local;
    uint32_t ecn;
};

/* Datagrams with one route, back to back. Each has `segment` bytes, but the last may have fewer.
 * A run of no bytes is one empty datagram. */
struct datagram_run {
    struct route route;
    bool truncated;
    uint32_t size;
    uint32_t segment;
    const char *data;
};

struct datagram_socket {
    int fd;
    uint16_t family;
    uint8_t dscp;
    bool marks_each_message;  /* with `dscp`, which the socket's own option gives only to IPv6 */
    bool shared;              /* others may have copies, so its options are not rota's alone */
    bool always_segments;     /* one of those options cuts up any message that does not opt out */
    uint32_t largest_segment; /* of a run that the kernel can cut up; 0 if it cuts none */
#ifdef IP_RECVDSTADDR
    in_addr_t unicast[8]; /* local addresses that are known not to be for broadcast */
#endif
};

/* Applies the options and turns on whatever the kernel can tell or offload. `fd`, `family` and
 * `shared` are set. `target` is where the socket is or will be bound, or with `connects`, its
 * peer. If it is bound to every address, arrivals say which they were for. */
int rota__datagram_configure(struct datagram_socket *socket, const rota_udp_options *options,
                             const struct endpoint *target, bool connects);
/* Fills in the rest of `socket`, once all of its options are set. */
void rota__datagram_learn_segmenting(struct datagram_socket *socket);
/* 0 for no name, or -ENODEV. */
int rota__interface_index(const char *name);
int rota__datagram_set_membership(int fd, const struct endpoint *group, const char *interface,
                                  bool member);
/* `source` is one host, of the group's family. The errors are those of rota_udp_join(3). */
int rota__datagram_set_source_membership(int fd, const struct endpoint *group,
                                         const struct endpoint *source, const char *interface,
                                         bool member);
/* The kernel's count since the socket was made, which wraps. A merged run counts as one. */
int rota__datagram_drops(int fd, uint32_t *count);
/* As connect(2), but a socket that has no port is never given its peer's own address. */
int rota__datagram_connect(int fd, const struct sockaddr *peer, socklen_t length);

/* Returns how many were sent, or why the first was not. Of `local`, the port is ignored. */
int rota__datagram_send(const struct datagram_socket *socket, const struct datagram_run *runs,
                        int count);
/* Fills up to `most` runs, at most RUNS_PER_CALL, whose bytes are in `area`, and returns how
 * many; 0 once input has been shut down. `local` has no port, and may be none. Unless it is NULL,
 * `stamps` gets each run's arrival in nanoseconds of the wall clock, or NEVER if it has none.
 * If an error of the socket's ends the batch and is used up, it is stored in `later_error`. */
int rota__datagram_receive(struct datagram_socket *socket, char *area, struct datagram_run *runs,
                           int64_t *stamps, int most, int *later_error);
/* Clears the socket's pending error and its error queue, or a bounded part of a long one. Returns
 * the first error that the network gave, or 0. */
int rota__datagram_take_errors(int fd, uint64_t *system_calls);
/* For a socket that polls as hung up and yields nothing. */
bool rota__datagram_input_is_shut(int fd);

#ifdef IP_RECVDSTADDR
/* This kernel says only to which address an IPv4 datagram was sent. This replaces a broadcast
 * address in `local` with one that a reply can come from, or with none. */
void rota__datagram_find_reply_source(struct datagram_socket *socket, struct endpoint *local);
#endif

/* Writes a socket address of `family`, which is IPv6 or the endpoint's own; returns its length. */
socklen_t rota__endpoint_write(const struct endpoint *endpoint, int family, void *address);

static inline void endpoint_set_ipv4(struct endpoint *endpoint, const void *ip)
{
    *endpoint = (struct endpoint){.ip.s6_addr = {[10] = 0xff, 0xff}, .family = AF_INET};
    memcpy(endpoint->ip.s6_addr + MAPPED_PREFIX, ip, sizeof(struct in_addr));
}

static inline void endpoint_set_ipv6(struct endpoint *endpoint, struct in6_addr ip, uint32_t scope)
{
    *endpoint = (struct endpoint){ip, scope, 0, IN6_IS_ADDR_V4MAPPED(&ip) ? AF_INET : AF_INET6};
}

/* `address` has room for a sockaddr_in6. False unless it is an IP address. */
static inline bool endpoint_read(struct endpoint *endpoint, const void *address)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } any;
    memcpy(&any, address, sizeof any);
    if (any.v4.sin_family == AF_INET)
        endpoint_set_ipv4(endpoint, &any.v4.sin_addr);
    else if (any.v4.sin_family == AF_INET6)
        endpoint_set_ipv6(endpoint, any.v6.sin6_addr, any.v6.sin6_scope_id);
    else
        return false;
    endpoint->port = any.v4.sin_port;
    return true;
}

static inline struct in_addr endpoint_ipv4(const struct endpoint *endpoint)
{
    struct in_addr ip;
    memcpy(&ip, endpoint->ip.s6_addr + MAPPED_PREFIX, sizeof ip);
    return ip;
}

static inline bool endpoint_is_wildcard(const struct endpoint *endpoint)
{
    return endpoint->family == AF_INET ? endpoint_ipv4(endpoint).s_addr == 0
                                       : IN6_IS_ADDR_UNSPECIFIED(&endpoint->ip);
}

static inline bool endpoint_is_multicast(const struct endpoint *endpoint)
{
    return endpoint->family == AF_INET ? endpoint->ip.s6_addr[MAPPED_PREFIX] >> 4 == 0xe
                                       : IN6_IS_ADDR_MULTICAST(&endpoint->ip);
}

#endif
