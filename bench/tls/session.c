#include "bench/tls/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

struct tls {
    SSL *ssl;
    BIO *input, *output; /* the SSL's */
    size_t sent;         /* of the output */
};

static SSL_CTX *server_context;

bool tls_is_built(void)
{
    return true;
}

static struct tls *tls_new(SSL_CTX *context, void (*set_role)(SSL *ssl))
{
    struct tls *tls = context ? calloc(1, sizeof *tls) : NULL;
    if (!tls)
        return NULL;
    *tls = (struct tls){SSL_new(context), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem())};
    if (!tls->ssl || !tls->input || !tls->output) {
        BIO_free(tls->input);
        BIO_free(tls->output);
        tls_free(tls);
        return NULL;
    }
    SSL_set_bio(tls->ssl, tls->input, tls->output);
    set_role(tls->ssl);
    return tls;
}

static SSL_CTX *new_client_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
        SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
        SSL_CTX_set1_groups_list(context, "X25519"))
        return context;
    SSL_CTX_free(context);
    return NULL;
}

struct tls *tls_new_client(void)
{
    static SSL_CTX *context;
    if (!context)
        context = new_client_context();
    return tls_new(context, SSL_set_connect_state);
}

bool tls_prepare_server(const char *certificate_path)
{
    server_context = SSL_CTX_new(TLS_server_method());
    if (!server_context)
        return false;
    /* Tickets do the job of a cache, and need no lock. */
    SSL_CTX_set_session_cache_mode(server_context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(server_context, SSL_MODE_NO_AUTO_CHAIN);
    return SSL_CTX_use_certificate_chain_file(server_context, certificate_path) == 1 &&
           SSL_CTX_use_PrivateKey_file(server_context, certificate_path, SSL_FILETYPE_PEM) == 1;
}

struct tls *tls_new_server(void)
{
    return tls_new(server_context, SSL_set_accept_state);
}

void tls_free(struct tls *tls)
{
    if (tls)
        SSL_free(tls->ssl);
    free(tls);
}

bool tls_feed(struct tls *tls, const char *data, size_t size)
{
    return BIO_write(tls->input, data, (int)size) == (int)size;
}

/* An error that was left on the thread's queue would be taken for the next connection's. */
static bool only_needs_input(const struct tls *tls, int result)
{
    bool needs_input = SSL_get_error(tls->ssl, result) == SSL_ERROR_WANT_READ;
    if (!needs_input)
        ERR_clear_error();
    return needs_input;
}

int tls_handshake(struct tls *tls)
{
    int result = SSL_do_handshake(tls->ssl);
    if (result == 1)
        return 1;
    return only_needs_input(tls, result) ? 0 : -1;
}

bool tls_is_established(const struct tls *tls)
{
    return SSL_is_init_finished(tls->ssl);
}

ssize_t tls_read(struct tls *tls, char *buffer, size_t capacity)
{
    size_t size = 0;
    while (size < capacity && (!BIO_eof(tls->input) || SSL_pending(tls->ssl))) {
        int count = SSL_read(tls->ssl, buffer + size, (int)(capacity - size));
        if (count <= 0)
            return only_needs_input(tls, count) ? (ssize_t)size : -1;
        size += count;
    }
    return (ssize_t)size;
}

bool tls_write(struct tls *tls, const char *data, size_t size)
{
    return SSL_write(tls->ssl, data, (int)size) == (int)size;
}

size_t tls_output(struct tls *tls, const char **data)
{
    char *start = NULL;
    size_t size = BIO_get_mem_data(tls->output, &start);
    *data = size ? start + tls->sent : "";
    return size - tls->sent;
}

void tls_output_sent(struct tls *tls, size_t size)
{
    tls->sent += size;
    if (tls->sent < BIO_ctrl_pending(tls->output))
        return;
    /* Skipping past it empties the buffer, and spares the wiping that BIO_reset() does. */
    BIO_seek(tls->output, BIO_tell(tls->output) + (long)tls->sent);
    tls->sent = 0;
}
