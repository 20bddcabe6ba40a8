#include "os/sockaddr.h"

#include "os/system.h"

#include <arpa/inet.h>
#include <stdio.h>

int rota_address_port(const rota_address *address)
{
    if (!address)
        return -EINVAL;
    union any_address any = {address->storage};
    if (any.storage.ss_family == AF_INET)
        return ntohs(any.v4.sin_port);
    return any.storage.ss_family == AF_INET6 ? ntohs(any.v6.sin6_port) : -EAFNOSUPPORT;
}

static void format_path(const struct sockaddr_un *local, size_t length, rota_address_text *result)
{
    int size = length > PATH_OFFSET && length <= sizeof *local ? (int)(length - PATH_OFFSET) : 0;
    bool abstract = size > 1 && !local->sun_path[0] && local->sun_path[1];
    snprintf(result->text, sizeof result->text, "unix:%s%.*s", abstract ? "@" : "", size - abstract,
             local->sun_path + abstract);
}

rota_address_text rota_address_format(const rota_address *address)
{
    rota_address_text result = {""};
    if (!address)
        return result;
    union any_address any = {address->storage};
    int port = rota_address_port(address);
    char ip[INET6_ADDRSTRLEN];
    if (any.storage.ss_family == AF_UNIX) {
        format_path(&any.local, address->length, &result);
    } else if (any.storage.ss_family == AF_INET) {
        inet_ntop(AF_INET, &any.v4.sin_addr, ip, sizeof ip);
        snprintf(result.text, sizeof result.text, "%s:%d", ip, port);
    } else if (any.storage.ss_family == AF_INET6) {
        char zone[12] = "";
        if (any.v6.sin6_scope_id)
            snprintf(zone, sizeof zone, "%%%u", (unsigned)any.v6.sin6_scope_id);
        inet_ntop(AF_INET6, &any.v6.sin6_addr, ip, sizeof ip);
        snprintf(result.text, sizeof result.text, "[%s%s]:%d", ip, zone, port);
    }
    return result;
}

int rota__address_of_socket(int fd, bool peer, rota_address *address)
{
    if (!address)
        return -EINVAL;
    *address = (rota_address){.length = sizeof address->storage};
    struct sockaddr *raw = (struct sockaddr *)&address->storage;
    return checked(peer ? getpeername(fd, raw, &address->length)
                        : getsockname(fd, raw, &address->length));
}
