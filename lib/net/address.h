/* Addresses as text. */
#ifndef ROTA_NET_ADDRESS_H
#define ROTA_NET_ADDRESS_H

#include "os/sockaddr.h"

struct host_and_port {
    char host[256]; /* without brackets; empty for a Unix socket or for every interface */
    uint16_t port;
};

/* As rota_address_parse(). For a well-formed address whose host needs looking up, returns
 * -ROTA_ENOHOST. `parts` is filled in then too. */
int rota__address_parse(const char *text, rota_address *address, struct host_and_port *parts);
/* Whether it is "localhost" or a name under it, which RFC 6761 keeps from name servers. */
bool rota__is_localhost(const char *host);

/* `bytes` is a struct in_addr or in6_addr. */
void rota__address_from_ip(rota_address *address, int family, const void *bytes, uint16_t port);
/* Makes a socket of `type` for the address, which for every interface falls back to IPv4 where the
 * system has no IPv6. A socket for the IPv6 wildcard takes IPv4 too, unless `ipv6_only`. */
int rota__address_socket(rota_address *address, int type, bool ipv6_only);

/* Runs the program's `configure`, unless that is NULL. Returns 0 or its error. */
int rota__configure_socket(rota_socket_fn *configure, int fd, void *arg);
/* As rota__address_parse(), but the port may be left out. */
int rota__parse_name(const char *text, uint16_t default_port, rota_address *address,
                     struct host_and_port *parts);
/* Parses the local address of a connection: an IP address, with or without a port. */
int rota__address_parse_local(const char *text, rota_address *address);

static inline const struct sockaddr *address_raw(const rota_address *address)
{
    return (const struct sockaddr *)&address->storage;
}

#endif
