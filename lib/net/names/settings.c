/* Reading names and the resolver's options. */
#include "base/options.h"
#include "net/names/names.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_TEXT = 300, MOST_ATTEMPTS = 10, LONGEST_TIMEOUT_S = 600 };

static int read_server(const char *start, size_t length, rota_address *server)
{
    char text[LONGEST_TEXT];
    struct host_and_port parts;
    if (length >= sizeof text)
        return -ROTA_EADDRESS;
    snprintf(text, sizeof text, "%.*s", (int)length, start);
    bool valid =
        rota__parse_name(text, DNS_PORT, server, &parts) == 0 && parts.host[0] && parts.port;
    return valid ? 0 : -ROTA_EADDRESS;
}

/* An empty list is a mistake: falling back would send the names to servers that were not meant. */
static int read_servers(const char *list, struct name_settings *settings)
{
    while (*(list += strspn(list, LIST_SEPARATORS))) {
        size_t length = strcspn(list, LIST_SEPARATORS);
        if (settings->server_count == MOST_NAME_SERVERS)
            return -E2BIG;
        int error = read_server(list, length, &settings->servers[settings->server_count++]);
        if (error)
            return error;
        list += length;
    }
    return settings->server_count ? 0 : -ROTA_EADDRESS;
}

int rota__read_name_settings(const rota_lookup_options *options, struct name_settings *settings)
{
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    if (options->timeout.ns < 0 || options->timeout.ns > LONGEST_TIMEOUT_S * SECOND ||
        options->attempts < 0 || options->attempts > MOST_ATTEMPTS)
        return -EINVAL;
    settings->timeout_ms = (int)((options->timeout.ns + MILLISECOND - 1) / MILLISECOND);
    settings->attempts = options->attempts;
    settings->no_hosts_file = options->no_hosts_file;
    if (options->search &&
        snprintf(settings->search, SEARCH_LIST_SIZE, "%s", options->search) >= SEARCH_LIST_SIZE)
        return -E2BIG;
    return options->servers ? read_servers(options->servers, settings) : 0;
}
