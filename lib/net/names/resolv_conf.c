#include "net/names/resolv_conf.h"

#include "base/options.h"
#include "os/system.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_MS = 2000, DEFAULT_ATTEMPTS = 3 };
/* As resolv.conf(5) gives them. */
enum {
    MOST_SERVERS = 3,
    MOST_NDOTS = 15,
    MOST_ATTEMPTS = 5,
    LONGEST_TIMEOUT_S = 30,
    GLIBC_TIMEOUT_MS = 5000,
};

static char *copy_text(struct memory *memory, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = memory_alloc(memory, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static int option_value(const char *option, int least, int most)
{
    long value = strtol(strchr(option, ':') + 1, NULL, 10);
    return (int)LARGER(least, SMALLER(value, most));
}

static void read_options(struct resolv_conf *conf, char *rest)
{
    for (const char *option; (option = rota__take_word(&rest));) {
        if (starts_with(option, "ndots:"))
            conf->ndots = option_value(option, 0, MOST_NDOTS);
        if (starts_with(option, "timeout:"))
            conf->timeout_ms = 1000 * option_value(option, 1, LONGEST_TIMEOUT_S);
        if (starts_with(option, "attempts:"))
            conf->attempts = option_value(option, 1, MOST_ATTEMPTS);
        conf->rotate |= starts_with(option, "rotate");
        conf->edns |= starts_with(option, "edns0");
        conf->tcp_only |= starts_with(option, "use-vc");
        conf->no_aaaa |= starts_with(option, "no-aaaa");
        conf->no_tld_query |=
            starts_with(option, "no-tld-query") || starts_with(option, "no_tld_query");
        conf->single_request |= starts_with(option, "single-request");
    }
}

static void add_server(struct resolv_conf *conf, const char *text)
{
    if (!text || conf->server_count == MOST_SERVERS)
        return;
    rota_address *server = &conf->servers[conf->server_count];
    struct host_and_port parts;
    struct in_addr ip;
    if (inet_aton(text, &ip))
        rota__address_from_ip(server, AF_INET, &ip, DNS_PORT);
    else if (rota__parse_name(text, DNS_PORT, server, &parts) != 0 || !strchr(parts.host, ':') ||
             text[0] == '[')
        return;
    conf->server_count++;
}

/* Returns the search list, which is part of `text`, or NULL. */
static const char *read_lines(struct resolv_conf *conf, char *text)
{
    const char *search = NULL;
    for (char *line; (line = rota__take_line(&text));) {
        const char *start = line;
        const char *keyword = rota__take_word(&line);
        if (keyword != start || !line[strspn(line, LIST_SEPARATORS)])
            continue;
        if (strcmp(keyword, "nameserver") == 0)
            add_server(conf, rota__take_word(&line));
        else if (strcmp(keyword, "search") == 0)
            search = line;
        else if (strcmp(keyword, "domain") == 0)
            search = rota__take_word(&line);
        else if (strcmp(keyword, "options") == 0)
            read_options(conf, line);
    }
    return search;
}

static int read_system(struct memory *memory, struct resolv_conf *conf, char *text,
                       const struct name_settings *settings)
{
    const char *search = read_lines(conf, text);
    if (!conf->server_count)
        add_server(conf, "127.0.0.1");

    const char *variable = rota__getenv("RES_OPTIONS");
    char *options = copy_text(memory, OR_DEFAULT(variable, ""));
    if (!options)
        return -ENOMEM;
    read_options(conf, options);
    rota__memory_free(memory, options);
    /* Whoever cut the rounds down was counting on glibc's wait in each. */
    if (conf->attempts && !conf->timeout_ms)
        conf->timeout_ms = GLIBC_TIMEOUT_MS;

    variable = rota__getenv("LOCALDOMAIN");
    search = settings->search[0] ? settings->search : OR_DEFAULT(variable, search);
    char host[256] = "";
    if (!search && gethostname(host, sizeof host - 1) == 0 && strchr(host, '.'))
        search = strchr(host, '.') + 1;
    conf->search = copy_text(memory, OR_DEFAULT(search, ""));
    return conf->search ? 0 : -ENOMEM;
}

static bool have_same_servers(const struct resolv_conf *a, const struct resolv_conf *b)
{
    bool same = a->server_count == b->server_count;
    for (size_t i = 0; same && i < a->server_count; i++)
        same = memcmp(&a->servers[i].storage, &b->servers[i].storage, a->servers[i].length) == 0;
    return same;
}

/* `text` is NULL when the settings name the servers. */
static int replace(struct memory *memory, struct resolv_conf *conf, char *text,
                   struct file_version version, const struct name_settings *settings)
{
    struct resolv_conf fresh = {.version = version, .ndots = 1};
    int error;
    if (text) {
        error = read_system(memory, &fresh, text, settings);
    } else {
        memcpy(fresh.servers, settings->servers, sizeof fresh.servers);
        fresh.server_count = settings->server_count;
        fresh.search = copy_text(memory, settings->search);
        error = fresh.search ? 0 : -ENOMEM;
    }
    if (error)
        return error;
    fresh.timeout_ms =
        OR_DEFAULT(settings->timeout_ms, OR_DEFAULT(fresh.timeout_ms, DEFAULT_TIMEOUT_MS));
    fresh.attempts = OR_DEFAULT(settings->attempts, OR_DEFAULT(fresh.attempts, DEFAULT_ATTEMPTS));
    bool same_servers = have_same_servers(conf, &fresh);
    rota__resolv_conf_free(memory, conf);
    *conf = fresh;
    return same_servers ? CONF_READ_AGAIN : CONF_HAS_NEW_SERVERS;
}

int rota__resolv_conf_refresh(struct memory *memory, struct resolv_conf *conf,
                              const struct name_settings *settings)
{
    struct file_version version = conf->version;
    if (settings->server_count)
        return conf->server_count ? CONF_UNCHANGED : replace(memory, conf, NULL, version, settings);
    char *text;
    int result = rota__text_file_read(memory, "/etc/resolv.conf", &version, &text);
    if (!text)
        return OR_DEFAULT(result, CONF_UNCHANGED);
    result = replace(memory, conf, text, version, settings);
    rota__memory_free(memory, text);
    return result;
}

void rota__resolv_conf_free(struct memory *memory, struct resolv_conf *conf)
{
    rota__memory_free(memory, conf->search);
    *conf = (struct resolv_conf){0};
}
