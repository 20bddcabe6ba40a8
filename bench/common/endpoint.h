/* Where a server listens: an IP address and a port, or the path of a Unix socket. */
#ifndef BENCH_ENDPOINT_H
#define BENCH_ENDPOINT_H

#include "bench/common/text.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in ip;
        struct sockaddr_in6 ip6;
        struct sockaddr_un local;
    };
    socklen_t length;
};

/* `text` is what endpoint_text() gives, or a port on 127.0.0.1. */
struct endpoint endpoint_from(const char *text);
/* "127.0.0.1:80", "[::1]:80", "[fe80::1%2]:80" or an absolute path. */
struct line endpoint_text(const struct endpoint *endpoint);

/* These two are not for a Unix socket. */
uint16_t endpoint_port(const struct endpoint *endpoint);
struct endpoint endpoint_with_port(struct endpoint endpoint, uint16_t port);

#endif
