/* What librota-tls's files share. */
#ifndef ROTA_TLS_TLS_H
#define ROTA_TLS_TLS_H

#include "rota-tls.h"

#include "stream/filter.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MAX_NAME = 256, MAX_ALPN = 256, TICKET_SLOTS = 256 };

enum {
    TICKET_LIFETIME_S = 2 * 3600,
    /* Each resumption brings a new ticket, so without this one check of a certificate could be made
     * to last for ever. */
    LONGEST_RESUMPTION_S = 24 * 3600,
};

struct key_pair {
    X509 *leaf;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
};

/* A client's means of resuming with one server. */
struct ticket {
    char *name;
    SSL_SESSION *session;
    int64_t resumable_until;
};

/* What a server seals its tickets with during one TICKET_LIFETIME_S. */
struct ticket_key {
    int64_t period; /* 0 if there is no key here */
    unsigned char name[16];
    unsigned char cipher_key[32];
    unsigned char mac_key[32];
};

/* What one set of options and files comes to. Only the part under the lock changes once it is made,
 * and a session keeps the settings that it began with. */
struct settings {
    atomic_size_t references;
    bool is_server;
    rota_tls_options options; /* with copies of all that they point to */
    char server_name[MAX_NAME];
    unsigned char alpn[MAX_ALPN]; /* as on the wire */
    unsigned alpn_size;
    SSL_CTX *context;
    bool is_reloaded;
    unsigned char reload_mark[16]; /* random; sessions from before the reload lack it */
    struct key_pair default_pair;  /* all NULL if there is none */
    struct key_pair *more_pairs;   /* one for each of options.more_certificates */

    pthread_mutex_t lock;
    struct ticket tickets[TICKET_SLOTS]; /* a client's, by name */
    struct ticket_key ticket_keys[2];    /* a server's, for this period and the last */
};

/* A filter. */
struct tls {
    rota_filter base;
    atomic_size_t references;
    atomic_size_t handshakes;
    BIO_METHOD *bio_method;
    pthread_mutex_t lock; /* for `settings`, which a reload replaces */
    struct settings *settings;
};

/* One stream's TLS. */
struct session {
    struct tls *tls;
    struct settings *settings;
    struct filter_link link;
    SSL *ssl;
    const char *input; /* lent, for the length of one receive */
    size_t input_size;
    int emit_error;
    bool handshaking;
    bool mid_message; /* OpenSSL has part of a ticket, and writes nothing until it has the rest */
    size_t records_sent;     /* under the present key */
    int64_t resumable_until; /* that of the ticket that a client offered; 0 if it offered none */
    const char *cause;
    char alpn[MAX_ALPN]; /* the protocol agreed, as a string */
    char name[];         /* that a client verifies */
};

/* settings.c */

/* After a failure, rota_tls_file_error() may say more. */
int rota__settings_new(const rota_tls_options *options, bool is_server, struct settings **settings);
void rota__settings_release(struct settings *settings);

/* certificates.c */

/* Reads the files that the options name, and gives the context its part of them. */
int rota__certificates_load(struct settings *settings);
void rota__certificates_free(struct settings *settings);
void rota__certificates_forget_error(void);
/* Makes a server's connection present the certificates for the name that its client asks for. */
void rota__certificates_choose_by_name(SSL *ssl, struct settings *settings);
/* The time until which a full handshake that has just been made may be resumed: no later than any
 * of its certificates expires. */
int64_t rota__certificates_resumable_until(const SSL *ssl);

/* peer_name.c */

/* Stores a host name or numeric address as certificates have it; or gives -ROTA_EADDRESS. */
int rota__peer_name_parse(const char *text, char name[MAX_NAME]);
/* Makes a client ask for that name, and verify it. */
int rota__peer_name_require(SSL *ssl, const char *name);

/* client_tickets.c */

void rota__client_tickets_enable(SSL_CTX *context);
void rota__client_tickets_offer(struct session *session);
/* For a session that has failed. */
void rota__client_tickets_drop(struct session *session);
void rota__client_tickets_free(struct settings *settings);

/* server_tickets.c */

void rota__server_tickets_enable(SSL_CTX *context);

/* bio.c */

/* Connects OpenSSL to a session's input and its stream's output. */
BIO_METHOD *rota__tls_bio_method(void);
/* NULL for an SSL that is not rota's. */
struct session *rota__tls_session_of(const SSL *ssl);

/* session.c: the filter's calls for each stream */

/* Takes over the reference to `settings`. */
int rota__session_open(struct tls *tls, struct settings *settings, struct filter_link link,
                       const char *host, void **session);
int rota__session_start(void *session);
int rota__session_receive(void *session, const char *data, size_t size);
int rota__session_send(void *session, const char *data, size_t size);
int rota__session_shutdown(void *session);
void rota__session_close(void *session);

/* filter.c */

extern const struct filter_calls rota__tls_calls;

#endif
