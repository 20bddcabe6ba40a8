/* Rules 3, 4 and 7 are left out: they need facts about interfaces that no portable call gives. */
#include "net/names/order.h"

#include "core/loop.h"
#include "net/address.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINK_SCOPE = 2, SITE_SCOPE = 5, GLOBAL_SCOPE = 14 };
enum { SUBNET_BITS = 64, MAPPED_IPV4_OFFSET = 12, DISCARD_PORT = 9 };

struct policy {
    struct in6_addr prefix;
    int bits;
    unsigned precedence;
    int label;
};

/* The default table of section 2.1, with the longest prefixes first. */
static const struct policy policies[] = {
    {{.s6_addr = {[15] = 1}}, 128, 50, 0},  {{.s6_addr = {[10] = 0xff, 0xff}}, 96, 35, 4},
    {{.s6_addr = {0}}, 96, 1, 3},           {{.s6_addr = {0x20, 0x01}}, 32, 5, 5},
    {{.s6_addr = {0x20, 0x02}}, 16, 30, 2}, {{.s6_addr = {0x3f, 0xfe}}, 16, 1, 12},
    {{.s6_addr = {0xfe, 0xc0}}, 10, 1, 11}, {{.s6_addr = {0xfc}}, 7, 3, 13},
    {{.s6_addr = {0}}, 0, 40, 1},
};

struct ranked {
    uint64_t merit;
    size_t position;
    rota_address address;
};

static int common_bits(const struct in6_addr *a, const struct in6_addr *b, int most)
{
    int bits = 0;
    while (bits < most && !((a->s6_addr[bits / 8] ^ b->s6_addr[bits / 8]) & (0x80 >> bits % 8)))
        bits++;
    return bits;
}

static const struct policy *policy_of(const struct in6_addr *ip)
{
    const struct policy *policy = policies;
    while (common_bits(ip, &policy->prefix, policy->bits) < policy->bits)
        policy++;
    return policy;
}

static unsigned scope_of(const struct in6_addr *ip)
{
    const uint8_t *v4 = ip->s6_addr + MAPPED_IPV4_OFFSET;
    if (IN6_IS_ADDR_V4MAPPED(ip))
        return v4[0] == 127 || (v4[0] == 169 && v4[1] == 254) ? LINK_SCOPE : GLOBAL_SCOPE;
    if (IN6_IS_ADDR_MULTICAST(ip))
        return ip->s6_addr[1] & 0xf;
    if (IN6_IS_ADDR_LOOPBACK(ip) || IN6_IS_ADDR_LINKLOCAL(ip))
        return LINK_SCOPE;
    return IN6_IS_ADDR_SITELOCAL(ip) ? SITE_SCOPE : GLOBAL_SCOPE;
}

static struct in6_addr as_ipv6(const union any_address *address)
{
    if (address->storage.ss_family == AF_INET6)
        return address->v6.sin6_addr;
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(ip.s6_addr + MAPPED_IPV4_OFFSET, &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return ip;
}

/* Connecting a datagram socket chooses a route and sends nothing. Some systems refuse port 0. */
static bool find_source(union any_address peer, socklen_t length, struct in6_addr *source)
{
    int family = peer.storage.ss_family;
    *(family == AF_INET ? &peer.v4.sin_port : &peer.v6.sin6_port) = htons(DISCARD_PORT);
    int fd = rota__socket(family, SOCK_DGRAM);
    if (fd < 0)
        return false;
    union any_address local = {0};
    bool found = connect(fd, (struct sockaddr *)&peer, length) == 0 &&
                 getsockname(fd, (struct sockaddr *)&local, &length) == 0;
    close(fd);
    *source = as_ipv6(&local);
    return found;
}

/* One byte for each rule, with the first rule in the highest. */
static uint64_t merit_of(const rota_address *address)
{
    union any_address peer = {address->storage};
    struct in6_addr ip = as_ipv6(&peer);
    struct in6_addr source;
    bool usable = find_source(peer, address->length, &source);
    const unsigned rules[] = {
        usable,
        usable && scope_of(&ip) == scope_of(&source),
        usable && policy_of(&ip)->label == policy_of(&source)->label,
        policy_of(&ip)->precedence,
        UINT8_MAX - scope_of(&ip),
        /* For IPv4 this would undo the rotation by which servers spread their load. */
        usable && !IN6_IS_ADDR_V4MAPPED(&ip) ? (unsigned)common_bits(&ip, &source, SUBNET_BITS) : 0,
    };
    uint64_t merit = 0;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        merit = merit << 8 | rules[i];
    return merit;
}

static int compare(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    if (a->merit != b->merit)
        return a->merit > b->merit ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

int rota__order_addresses(rota_loop *loop, rota_address *addresses, size_t count)
{
    if (count < 2)
        return 0;
    struct ranked *ranked = loop_alloc(loop, count * sizeof *ranked);
    if (!ranked)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        ranked[i] = (struct ranked){merit_of(&addresses[i]), i, addresses[i]};
    qsort(ranked, count, sizeof *ranked, compare);
    for (size_t i = 0; i < count; i++)
        addresses[i] = ranked[i].address;
    loop_free(loop, ranked);
    return 0;
}
