/* A DNS server on loopback, over UDP and TCP, which runs in a loop and allocates nothing itself. */
#ifndef TESTS_NAME_SERVER_H
#define TESTS_NAME_SERVER_H

#include <rota.h>

enum { SERVER_FAILURE = 2, NO_SUCH_NAME = 3, NEVER_ANSWERS = -1 };

/* What the server says about one family of a name. */
struct reply {
    const char *addresses; /* separated by spaces; NULL for none */
    int delay_ms;          /* or NEVER_ANSWERS */
    int code;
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
};

extern struct name_server name_server;

/* `hosts` is borrowed, and ends with an empty one. There is one server at a time, which keeps no
 * loop alive and ends with its loop. Returns 0 or an error. */
int name_server_start(rota_loop *loop, const struct host *hosts);

#endif
