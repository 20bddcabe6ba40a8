/* A DNS server on loopback, over UDP and TCP, which runs in a loop and allocates nothing itself. */
#ifndef TESTS_NAME_SERVER_H
#define TESTS_NAME_SERVER_H

#include <rota.h>

/* A lame server gives no error and no answer, and says that it has no way to find one. */
enum { FORMAT_ERROR = 1, SERVER_FAILURE, NO_SUCH_NAME, NOT_IMPLEMENTED, REFUSED, LAME = 16 };
enum { NEVER_ANSWERS = -1 };

/* What the server says about one family of a name. */
struct reply {
    const char *addresses; /* separated by spaces; NULL for none */
    int delay_ms;          /* or NEVER_ANSWERS; over UDP only */
    int code;
    bool is_alias;  /* a CNAME record comes first, and the addresses are its target's */
    bool truncated; /* over UDP, however short it is */
};

/* A name of "*" matches any, and one that matches no host does not exist. */
struct host {
    const char *name;
    struct reply ipv4;
    struct reply ipv6;
};

struct name_server {
    rota_address_text address;
    int questions;
    int questions_over_tcp;
    int questions_with_edns;
    /* If set, hears every question. */
    void (*on_question)(const char *name, const struct reply *reply);
};

extern struct name_server name_server;

/* `hosts` is borrowed, and ends with an empty one. The server keeps no loop alive, and ends with
 * its loop. This forgets any earlier servers. Returns 0 or an error. */
int name_server_start(rota_loop *loop, const struct host *hosts);
/* Starts one of up to 8 more, at a given address and port. They all count in `name_server`. */
int name_server_add(rota_loop *loop, const char *address, const struct host *hosts);

#endif
