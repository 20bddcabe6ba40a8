#include "net/address.h"

#include "base/compiler.h"
#include "base/text.h"
#include "os/system.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* More than any address takes. */
enum { LONGEST_TEXT = 320 };

void rota__address_from_ip(rota_address *address, int family, const void *bytes, uint16_t port)
{
    union any_address any = {.storage.ss_family = (sa_family_t)family};
    if (family == AF_INET) {
        any.v4.sin_port = htons(port);
        memcpy(&any.v4.sin_addr, bytes, sizeof any.v4.sin_addr);
    } else {
        any.v6.sin6_port = htons(port);
        memcpy(&any.v6.sin6_addr, bytes, sizeof any.v6.sin6_addr);
    }
    *address = (rota_address){any.storage, family == AF_INET ? sizeof any.v4 : sizeof any.v6};
}

/* A leading @ stands for the null byte of a name in Linux's abstract namespace. */
static int parse_path(const char *path, rota_address *address)
{
    union any_address any = {.storage.ss_family = AF_UNIX};
    size_t length = strnlen(path, sizeof any.local.sun_path);
    bool abstract = path[0] == '@';
    if (length == abstract)
        return -ROTA_EADDRESS;
    if (length == sizeof any.local.sun_path)
        return -ENAMETOOLONG;
    memcpy(any.local.sun_path + abstract, path + abstract, length - abstract);
    *address = (rota_address){any.storage, (socklen_t)(PATH_OFFSET + length + !abstract)};
    return 0;
}

static bool parse_number(const char *text, unsigned long limit, unsigned long *number)
{
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 10 || text[digits])
        return false;
    /* Ten digits can overflow a 32-bit long. */
    unsigned long long wide = strtoull(text, NULL, 10);
    *number = (unsigned long)wide;
    return wide <= limit;
}

static int parse_ipv6(struct host_and_port *parts, rota_address *address)
{
    unsigned long scope = 0;
    char *zone = strchr(parts->host, '%');
    if (zone) {
        *zone++ = '\0';
        if (!parse_number(zone, UINT32_MAX, &scope) && (scope = if_nametoindex(zone)) == 0)
            return -ROTA_EADDRESS;
    }
    struct in6_addr ip;
    if (inet_pton(AF_INET6, parts->host, &ip) != 1)
        return -ROTA_EADDRESS;
    rota__address_from_ip(address, AF_INET6, &ip, parts->port);
    union any_address any = {address->storage};
    any.v6.sin6_scope_id = (uint32_t)scope;
    address->storage = any.storage;
    return 0;
}

/* No top-level domain is all digits, so "1.2.3" is a mistyped address rather than a name. */
static bool is_host_name(const char *host)
{
    bool has_letter = false;
    for (const char *c = host; *c; c++) {
        if (*c == '.' && (c == host || c[-1] == '.'))
            return false;
        bool letter = (*c | 0x20) >= 'a' && (*c | 0x20) <= 'z';
        if (!letter && !strchr("0123456789-_.", *c))
            return false;
        has_letter |= letter;
    }
    return has_letter;
}

bool rota__is_localhost(const char *host)
{
    const size_t size = strlen("localhost");
    size_t length = strlen(host);
    length -= length > 0 && host[length - 1] == '.';
    return length >= size && strncasecmp(host + length - size, "localhost", size) == 0 &&
           (length == size || host[length - size - 1] == '.');
}

static int parse_host(struct host_and_port *parts, rota_address *address)
{
    struct in_addr ip = {htonl(INADDR_LOOPBACK)};
    if (!parts->host[0] || strcmp(parts->host, "*") == 0) {
        parts->host[0] = '\0';
        rota__address_from_ip(address, AF_INET6, &in6addr_any, parts->port);
    } else if ((is_host_name(parts->host) && rota__is_localhost(parts->host)) ||
               inet_pton(AF_INET, parts->host, &ip) == 1) {
        rota__address_from_ip(address, AF_INET, &ip, parts->port);
    } else {
        return is_host_name(parts->host) ? -ROTA_ENOHOST : -ROTA_EADDRESS;
    }
    return 0;
}

static bool has_unix_prefix(const char *text)
{
    /* A host may be called "unix". */
    unsigned long port;
    return strncasecmp(text, "unix:", 5) == 0 && !parse_number(text + 5, UINT16_MAX, &port);
}

static bool is_path(const char *text)
{
    return text[0] == '/' || strncmp(text, "./", 2) == 0 || strncmp(text, "../", 3) == 0;
}

static int parse_host_and_port(const char *text, rota_address *address, struct host_and_port *parts)
{
    unsigned long port;
    const char *colon = strrchr(text, ':');
    if (!colon || !parse_number(colon + 1, UINT16_MAX, &port))
        return -ROTA_EADDRESS;
    /* A host may have been read as a line, and had its port added afterwards. */
    size_t length = (size_t)(colon - text);
    const char *host = trim(text, &length);
    bool bracketed = length >= 2 && host[0] == '[' && host[length - 1] == ']';
    if (!copy_trimmed(parts->host, sizeof parts->host, host + bracketed,
                      length - (bracketed ? 2 : 0)))
        return -ROTA_EADDRESS;
    parts->port = (uint16_t)port;
    return bracketed ? parse_ipv6(parts, address) : parse_host(parts, address);
}

/* rota_address_format() gives this for a path that really ends in a space. */
static bool is_exact_path(const char *text, size_t length)
{
    return strncmp(text, "unix:", 5) == 0 && text[length - 1] == ' ';
}

int rota__address_parse(const char *text, rota_address *address, struct host_and_port *parts)
{
    *parts = (struct host_and_port){0};
    if (!text || !address)
        return -EINVAL;
    size_t length = strlen(text);
    if (is_exact_path(text, length))
        return parse_path(text + 5, address);
    char trimmed[LONGEST_TEXT] = "";
    bool fits = copy_trimmed(trimmed, sizeof trimmed, text, length);
    if (has_unix_prefix(trimmed))
        return parse_path(trimmed + 5, address);
    if (is_path(trimmed))
        return parse_path(trimmed, address);
    return fits ? parse_host_and_port(trimmed, address, parts) : -ROTA_EADDRESS;
}

int rota_address_parse(const char *text, rota_address *address)
{
    struct host_and_port parts;
    int error = rota__address_parse(text, address, &parts);
    return error == -ROTA_ENOHOST ? -ROTA_EADDRESS : error;
}

int rota__address_socket(rota_address *address, int type, bool ipv6_only)
{
    union any_address any = {address->storage};
    if (any.storage.ss_family != AF_INET6)
        return rota__socket(any.storage.ss_family, type);
    bool wants_both = !ipv6_only && IN6_IS_ADDR_UNSPECIFIED(&any.v6.sin6_addr);
    int fd = wants_both && !HAS_DUAL_STACK ? -EAFNOSUPPORT : rota__socket(AF_INET6, type);
    if (fd == -EAFNOSUPPORT && wants_both) {
        rota__address_from_ip(address, AF_INET, &(struct in_addr){0}, ntohs(any.v6.sin6_port));
        return rota__socket(AF_INET, type);
    }
    if (fd < 0 || !HAS_DUAL_STACK)
        return fd;
    int error = rota__set_socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, ipv6_only);
    if (error)
        close(fd);
    return error ? error : fd;
}

int rota__configure_socket(rota_socket_fn *configure, int fd, void *arg)
{
    errno = 0;
    int result = configure ? configure(fd, arg) : 0;
    /* So that the function can simply return the result of setsockopt(2). */
    return result == -1 && errno ? -errno : SMALLER(result, 0);
}

int rota__parse_name(const char *text, uint16_t default_port, rota_address *address,
                     struct host_and_port *parts)
{
    char name[LONGEST_TEXT], full[LONGEST_TEXT + sizeof "[]:65535"];
    int error = rota__address_parse(text, address, parts);
    /* A blank name must not become every interface. */
    if (error != -ROTA_EADDRESS || !copy_trimmed(name, sizeof name, text, strlen(text)) || !name[0])
        return error;
    bool is_bare_ipv6 = name[0] != '[' && strchr(name, ':');
    snprintf(full, sizeof full, is_bare_ipv6 ? "[%s]:%d" : "%s:%d", name, default_port);
    return rota__address_parse(full, address, parts);
}

int rota__address_parse_local(const char *text, rota_address *address)
{
    struct host_and_port parts;
    int error = rota__parse_name(text, 0, address, &parts);
    if (error)
        return error == -ROTA_ENOHOST ? -ROTA_EADDRESS : error;
    return address->storage.ss_family == AF_UNIX ? -EAFNOSUPPORT : 0;
}
