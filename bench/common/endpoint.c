#include "bench/common/endpoint.h"

#include <stdio.h>
#include <stdlib.h>

struct endpoint endpoint_from(const char *text)
{
    struct endpoint endpoint = {.local = {.sun_family = AF_UNIX}, .length = sizeof endpoint.local};
    if (text[0] == '/') {
        snprintf(endpoint.local.sun_path, sizeof endpoint.local.sun_path, "%s", text);
    } else {
        endpoint.ip.sin_family = AF_INET;
        endpoint.ip.sin_port = htons((uint16_t)strtoul(text, NULL, 10));
        endpoint.ip.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        endpoint.length = sizeof endpoint.ip;
    }
    return endpoint;
}

void widen_datagram_buffers(int fd)
{
    int size = 1 << 20;
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}
