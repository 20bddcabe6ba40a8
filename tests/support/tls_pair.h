/* A TLS client and server on one loop, and a record of what happens to each. */
#ifndef TESTS_TLS_PAIR_H
#define TESTS_TLS_PAIR_H

#include "certificates.h"
#include "sockets.h"

#include <rota-tls.h>

struct side {
    rota_stream stream;
    bool opened, ended, closed, resumed;
    bool refused; /* by its listener's on_handshake_error, which also counts as closing */
    int peer_port;
    int drains;
    int status;
    size_t unsent;
    size_t received; /* of the pattern */
    size_t pause_at; /* it consumes this much, and pauses */
    char alpn[32], server_name[64], cause[128];
};

extern struct side client, server;

/* Callbacks that record into the `struct side` that is their arg. */
rota_stream_options side_options(rota_filter *filter);
rota_listener_options serving_options(rota_filter *filter);

/* An authority that nothing trusts unless told to, and a certificate from it for the loopback
 * address and a.test. */
const struct certificate *authority(void);
const struct certificate *loopback_certificate(void);

/* These default to those two. */
rota_filter *new_client_filter(rota_tls_options options);
rota_filter *new_server_filter(rota_tls_options options);

/* Listens for `server`, and gives up the filter. */
rota_address_text serve(rota_filter *filter);
/* Connects `client`, and starts both records afresh. */
void dial(const char *address, rota_filter *filter);
/* Both, with new filters. Returns once each side has opened or closed. */
void shake_hands(rota_tls_options client_options, rota_tls_options server_options);

#endif
