#include "bench/remote/address.h"

#include "bench/common/sockets.h"
#include "bench/remote/protocol.h"

#include <rota.h>

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#define FORMS "write it as 192.0.2.1:7000, [2001:db8::1]:7000 or name:7000"

static int open_one(const struct sockaddr *address, socklen_t length,
                    bool (*use)(int fd, const struct endpoint *address), struct line *problem)
{
    struct endpoint endpoint = {.length = length};
    memcpy(&endpoint.ip6, address, length);
    int fd = socket_nonblocking(address->sa_family, SOCK_STREAM);
    if (fd >= 0 && use(fd, &endpoint))
        return fd;
    *problem = line_of("%s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

static int open_by_name(const char *name, const char *port,
                        bool (*use)(int fd, const struct endpoint *address), struct line *problem)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int error = getaddrinfo(name, port, &hints, &found);
    if (error) {
        *problem = line_of("%s", error == EAI_SYSTEM ? strerror(errno) : gai_strerror(error));
        return -1;
    }
    int fd = -1;
    for (const struct addrinfo *next = found; next && fd < 0; next = next->ai_next)
        fd = open_one(next->ai_addr, next->ai_addrlen, use, problem);
    freeaddrinfo(found);
    return fd;
}

static bool split(const char *text, struct line *host, struct line *port, struct line *problem)
{
    text += strspn(text, " ");
    const char *colon = strrchr(text, ':');
    if (!colon || strchr(colon, ']') || !colon[1])
        return FAIL(problem, "it has no port: " FORMS);
    *host = line_of("%.*s", (int)(colon - text), text);
    if (!*host->text || strcmp(host->text, "*") == 0)
        return FAIL(problem, "it has no host: " FORMS);
    const char *rest = colon + 1;
    int64_t number = 0;
    if (!take_number(&rest, 0, UINT16_MAX, &number) || *rest)
        return FAIL(problem, "its port is not a number up to 65535: " FORMS);
    *port = line_of("%d", (int)number);
    return true;
}

int address_open(const char *text, bool (*use)(int fd, const struct endpoint *address),
                 struct line *problem)
{
    struct line host;
    struct line port;
    if (!split(text, &host, &port, problem))
        return -1;
    rota_address literal;
    if (rota_address_parse(text, &literal) == 0 && rota_address_port(&literal) >= 0)
        return open_one((struct sockaddr *)&literal.storage, literal.length, use, problem);
    if (!strpbrk(host.text, ":[]/"))
        return open_by_name(host.text, port.text, use, problem);
    *problem = line_of("it is not an address: " FORMS);
    return -1;
}
