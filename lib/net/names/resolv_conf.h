/* How to ask the DNS: resolv.conf and the environment as glibc reads them, under a loop's settings.
 */
#ifndef ROTA_NET_NAMES_RESOLV_CONF_H
#define ROTA_NET_NAMES_RESOLV_CONF_H

#include "net/names/names.h"
#include "net/names/text_file.h"

/* All zero has yet to be read. */
struct resolv_conf {
    struct file_version version;
    rota_address servers[MOST_NAME_SERVERS];
    size_t server_count;
    char *search; /* domains, between LIST_SEPARATORS */
    int ndots;
    int timeout_ms;
    int attempts;
    bool rotate;
    bool edns;
    bool tcp_only;
    bool no_aaaa;
    bool no_tld_query;
    bool single_request;
};

enum conf_change { CONF_UNCHANGED, CONF_READ_AGAIN, CONF_HAS_NEW_SERVERS };

/* Returns a conf_change, or an error that changed nothing. `settings` is the same every time. */
int rota__resolv_conf_refresh(struct memory *memory, struct resolv_conf *conf,
                              const struct name_settings *settings);
void rota__resolv_conf_free(struct memory *memory, struct resolv_conf *conf);

#endif
