/* What librota-tls's files share. */
#ifndef ROTA_TLS_TLS_H
#define ROTA_TLS_TLS_H

#include "rota-tls.h"

#include "stream/filter.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MAX_NAME = 256, MAX_ALPN = 256, TICKET_SLOTS = 256 };

/* A client's means of resuming, by server name. */
struct tickets {
    pthread_mutex_t lock;
    struct ticket {
        char *name;
        SSL_SESSION *session;
    } slots[TICKET_SLOTS];
};

/* A filter. Only its counts and tickets change once it is made. */
struct tls {
    rota_filter base;
    atomic_size_t references;
    atomic_size_t handshakes;
    size_t max_handshakes;
    bool is_server;
    bool insecure;
    char server_name[MAX_NAME];
    unsigned char alpn[MAX_ALPN]; /* as on the wire */
    unsigned alpn_size;
    BIO_METHOD *bio_method;
    struct tickets tickets;
    size_t context_count;
    SSL_CTX *contexts[]; /* one for each certificate, the default first */
};

/* One stream's TLS. */
struct session {
    struct tls *tls;
    struct filter_link link;
    SSL *ssl;
    const char *input; /* lent, for the length of one receive */
    size_t input_size;
    int emit_error;
    bool handshaking;
    bool mid_message; /* OpenSSL has part of a ticket, and writes nothing until it has the rest */
    const char *cause;
    char alpn[MAX_ALPN]; /* the protocol agreed, as a string */
    char name[];         /* that a client verifies */
};

extern const struct filter_calls rota__tls_calls;

void rota__tls_retain(rota_filter *filter);
/* Connects OpenSSL to a session's input and its stream's output. */
BIO_METHOD *rota__tls_bio_method(void);
/* The session of an SSL that is rota's. */
struct session *rota__tls_session_of(const SSL *ssl);

void rota__tickets_enable(SSL_CTX *context);
void rota__tickets_offer(struct session *session);
void rota__tickets_free(struct tickets *tickets);

#endif
