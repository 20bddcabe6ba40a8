/* TLS for rota's streams, on OpenSSL: set a stream's `filter` option. See rota_tls_client(3). */
#ifndef ROTA_TLS_H
#define ROTA_TLS_H

#include <rota.h>

#ifdef __cplusplus
extern "C" {
#endif

/* OpenSSL's SSL and SSL_CTX. */
struct ssl_st;
struct ssl_ctx_st;

#pragma GCC visibility push(default)

typedef struct {
    const char *chain_file; /* PEM, with the leaf first */
    const char *key_file;   /* default: chain_file */
} rota_tls_certificate;

typedef struct {
    rota_tls_certificate certificate;
    /* A server presents one of these if it is for the name that its client asks for. */
    const rota_tls_certificate *more_certificates;
    size_t more_certificate_count;
    /* PEM. Whom a client trusts, in place of the system's list. With it, a server demands a
     * certificate from each client. */
    const char *trust_file;
    /* That a client asks for and verifies; default: the host connected to. */
    const char *server_name;
    bool insecure;    /* a client verifies nothing */
    const char *alpn; /* protocols, best first, such as "h2,http/1.1" */

    rota_duration handshake_timeout; /* default 10 s */
    size_t max_handshakes;           /* under way at once; default 65,536 */
    struct ssl_ctx_st *context;      /* the program's own, in place of certificate and trust_file */
    uint64_t reserved[8];
} rota_tls_options;

/* A filter may serve any number of streams, on any number of threads. */
int rota_tls_client(const rota_tls_options *options, rota_filter **filter);
int rota_tls_server(const rota_tls_options *options, rota_filter **filter);
/* Gives new streams these options, or with NULL, reads the same files again. On failure nothing has
 * changed. */
int rota_tls_reload(rota_filter *filter, const rota_tls_options *options);
/* Which file made this thread's last call of the three above fail, and why; or NULL. */
const char *rota_tls_file_error(void);
/* Streams and listeners that use it keep it for as long as they need. */
void rota_tls_free(rota_filter *filter);

/* These work until the stream's close callback returns, and give NULL or false without TLS. */
const char *rota_tls_alpn(rota_stream stream);
const char *rota_tls_server_name(rota_stream stream);
bool rota_tls_resumed(rota_stream stream);
/* OpenSSL's account of why the stream failed. */
const char *rota_tls_error(rota_stream stream);
struct ssl_st *rota_tls_ssl(rota_stream stream);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
