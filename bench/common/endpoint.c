#include "bench/common/endpoint.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct endpoint ip6_from(const char *text)
{
    struct endpoint endpoint = {.ip6 = {.sin6_family = AF_INET6}, .length = sizeof endpoint.ip6};
    size_t length = strcspn(text, "%]");
    inet_pton(AF_INET6, line_of("%.*s", (int)length, text).text, &endpoint.ip6.sin6_addr);
    if (text[length] == '%')
        endpoint.ip6.sin6_scope_id = (uint32_t)strtoul(text + length + 1, NULL, 10);
    return endpoint;
}

struct endpoint endpoint_from(const char *text)
{
    if (text[0] == '/') {
        struct endpoint path = {.local = {.sun_family = AF_UNIX}, .length = sizeof path.local};
        snprintf(path.local.sun_path, sizeof path.local.sun_path, "%s", text);
        return path;
    }
    struct endpoint endpoint = {.ip = {.sin_family = AF_INET}, .length = sizeof endpoint.ip};
    const char *colon = strrchr(text, ':');
    if (text[0] == '[')
        endpoint = ip6_from(text + 1);
    else if (colon)
        inet_pton(AF_INET, line_of("%.*s", (int)(colon - text), text).text, &endpoint.ip.sin_addr);
    else
        endpoint.ip.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return endpoint_with_port(endpoint, (uint16_t)strtoul(colon ? colon + 1 : text, NULL, 10));
}

struct line endpoint_text(const struct endpoint *endpoint)
{
    char host[INET6_ADDRSTRLEN] = "";
    if (endpoint->any.sa_family == AF_UNIX) {
        /* A path need not be UTF-8, and must not be mended. */
        struct line path;
        snprintf(path.text, sizeof path.text, "%s", endpoint->local.sun_path);
        return path;
    }
    if (endpoint->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &endpoint->ip.sin_addr, host, sizeof host);
        return line_of("%s:%u", host, endpoint_port(endpoint));
    }
    inet_ntop(AF_INET6, &endpoint->ip6.sin6_addr, host, sizeof host);
    if (endpoint->ip6.sin6_scope_id)
        return line_of("[%s%%%u]:%u", host, endpoint->ip6.sin6_scope_id, endpoint_port(endpoint));
    return line_of("[%s]:%u", host, endpoint_port(endpoint));
}

uint16_t endpoint_port(const struct endpoint *endpoint)
{
    return ntohs(endpoint->any.sa_family == AF_INET ? endpoint->ip.sin_port
                                                    : endpoint->ip6.sin6_port);
}

struct endpoint endpoint_with_port(struct endpoint endpoint, uint16_t port)
{
    if (endpoint.any.sa_family == AF_INET)
        endpoint.ip.sin_port = htons(port);
    else
        endpoint.ip6.sin6_port = htons(port);
    return endpoint;
}
