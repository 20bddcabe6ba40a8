#include "net/names/hosts.h"

#include "base/options.h"
#include "os/system.h"

#include <arpa/inet.h>
#include <string.h>

enum { FIRST_CAPACITY = 16, MAPPED_IPV4_OFFSET = 12 };

struct hosts_entry {
    struct lifo_node node;
    const char *name; /* in lower case */
    struct in6_addr ip;
    int family;
    unsigned line;
};

/* Not by tolower(3), which follows the locale. */
static void make_lower_case(char *text)
{
    for (; *text; text++)
        *text = (char)(*text >= 'A' && *text <= 'Z' ? *text | 0x20 : *text);
}

/* By the FNV-1a hash. */
static struct lifo *bucket_of(const struct hosts *hosts, const char *name)
{
    uint32_t hash = 2166136261U;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    return &hosts->buckets[hash % hosts->count];
}

/* Reading. */

static int add_entry(struct memory *memory, struct hosts *hosts, size_t *capacity,
                     const struct hosts_entry *entry)
{
    if (hosts->count == *capacity) {
        *capacity = LARGER(2 * *capacity, FIRST_CAPACITY);
        void *entries = *capacity <= SIZE_MAX / sizeof *entry
                            ? rota__memory_resize(memory, hosts->entries, *capacity * sizeof *entry)
                            : NULL;
        if (!entries)
            return -ENOMEM;
        hosts->entries = entries;
    }
    hosts->entries[hosts->count++] = *entry;
    return 0;
}

static int read_entries(struct memory *memory, struct hosts *hosts)
{
    struct hosts_entry entry = {0};
    size_t capacity = 0;
    int error = 0;
    make_lower_case(hosts->text);
    for (char *rest = hosts->text, *line; !error && (line = rota__take_line(&rest));) {
        line[strcspn(line, "#")] = '\0';
        const char *address = rota__take_word(&line);
        if (!address)
            continue;
        entry.line++;
        entry.family = strchr(address, ':') ? AF_INET6 : AF_INET;
        if (inet_pton(entry.family, address, &entry.ip) != 1)
            continue;
        while (!error && (entry.name = rota__take_word(&line)))
            error = add_entry(memory, hosts, &capacity, &entry);
    }
    return error;
}

static int build_index(struct memory *memory, struct hosts *hosts)
{
    if (!hosts->count)
        return 0;
    hosts->buckets = rota__memory_zeroed(memory, hosts->count * sizeof *hosts->buckets);
    if (!hosts->buckets)
        return -ENOMEM;
    for (size_t i = hosts->count; i-- > 0;)
        lifo_push(bucket_of(hosts, hosts->entries[i].name), &hosts->entries[i].node);
    return 0;
}

void rota__hosts_free(struct memory *memory, struct hosts *hosts)
{
    rota__memory_free(memory, hosts->text);
    rota__memory_free(memory, hosts->entries);
    rota__memory_free(memory, hosts->buckets);
    *hosts = (struct hosts){0};
}

static int refresh(struct memory *memory, struct hosts *hosts)
{
    const char *path = rota__getenv("CARES_HOSTS");
    struct hosts fresh = {.version = hosts->version};
    int error =
        rota__text_file_read(memory, OR_DEFAULT(path, "/etc/hosts"), &fresh.version, &fresh.text);
    if (!fresh.text)
        return error;
    rota__hosts_free(memory, hosts);
    *hosts = fresh;
    if ((error = read_entries(memory, hosts)) != 0 || (error = build_index(memory, hosts)) != 0)
        rota__hosts_free(memory, hosts);
    return error;
}

/* Finding. */

/* As in glibc, ::1 and mapped addresses also answer a question about IPv4 alone. */
static bool address_of(const struct hosts_entry *entry, int family, uint16_t port,
                       rota_address *address)
{
    if (family == AF_UNSPEC || family == entry->family)
        rota__address_from_ip(address, entry->family, &entry->ip, port);
    else if (family == AF_INET && IN6_IS_ADDR_V4MAPPED(&entry->ip))
        rota__address_from_ip(address, AF_INET, entry->ip.s6_addr + MAPPED_IPV4_OFFSET, port);
    else if (family == AF_INET && IN6_IS_ADDR_LOOPBACK(&entry->ip))
        rota__address_from_ip(address, AF_INET, &(struct in_addr){htonl(INADDR_LOOPBACK)}, port);
    else
        return false;
    return true;
}

/* Returns how many addresses the name has, and stores them unless `addresses` is NULL. */
static size_t collect(const struct hosts *hosts, const struct host_and_port *name, int family,
                      rota_address *addresses)
{
    size_t count = 0;
    unsigned latest_line = 0;
    LIST_FOR_EACH (bucket_of(hosts, name->host), struct hosts_entry, node, entry) {
        rota_address address;
        if (entry->line == latest_line || strcmp(entry->name, name->host) != 0 ||
            !address_of(entry, family, name->port, &address))
            continue;
        latest_line = entry->line;
        if (addresses)
            addresses[count] = address;
        count++;
    }
    return count;
}

int rota__hosts_find(rota_loop *loop, struct hosts *hosts, struct lookup *lookup, int family)
{
    int error = refresh(&loop->memory, hosts);
    if (error || !hosts->count)
        return error;
    struct host_and_port name = lookup->name;
    make_lower_case(name.host);
    size_t count = collect(hosts, &name, family, NULL);
    if (!count)
        return 0;
    rota_address *addresses = lookup_extend(loop, lookup, count);
    if (!addresses)
        return -ENOMEM;
    collect(hosts, &name, family, addresses);
    return 0;
}
