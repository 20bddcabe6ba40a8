/* Making a TLS filter from its options. */
#include "base/options.h"
#include "tls/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

enum { DEFAULT_MAX_HANDSHAKES = 65536, DEFAULT_HANDSHAKE_S = 10, MAX_CERTIFICATES = 65536 };

void rota__tls_retain(rota_filter *filter)
{
    CONTAINER_OF(filter, struct tls, base)->references++;
}

void rota_tls_free(rota_filter *filter)
{
    struct tls *tls = filter ? CONTAINER_OF(filter, struct tls, base) : NULL;
    if (!tls || --tls->references > 0)
        return;
    for (size_t i = 0; i < tls->context_count; i++)
        SSL_CTX_free(tls->contexts[i]);
    rota__tickets_free(&tls->tickets);
    BIO_meth_free(tls->bio_method);
    OPENSSL_free(tls);
}

/* A file that could not be read gives its errno; one that made no sense, `otherwise`. */
static int load_error(int otherwise)
{
    unsigned long first = ERR_peek_error();
    return ERR_SYSTEM_ERROR(first) ? -ERR_GET_REASON(first) : -otherwise;
}

/* OpenSSL would otherwise ask on the terminal. */
static int no_passphrase(char *buffer, int size, int writing, void *arg)
{
    (void)buffer, (void)size, (void)writing, (void)arg;
    return -1;
}

static int load_certificate(SSL_CTX *context, rota_tls_certificate files)
{
    SSL_CTX_set_default_passwd_cb(context, no_passphrase);
    if (SSL_CTX_use_certificate_chain_file(context, files.chain_file) != 1)
        return load_error(ROTA_ECERTFILE);
    const char *key_file = OR_DEFAULT(files.key_file, files.chain_file);
    if (SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return load_error(ROTA_EKEYFILE);
    return 0;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *arg)
{
    (void)ssl;
    const struct tls *tls = arg;
    int result = SSL_select_next_proto((unsigned char **)chosen, size, tls->alpn, tls->alpn_size,
                                       offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_certificate(SSL *ssl, int *alert, void *arg)
{
    (void)alert;
    const struct tls *tls = arg;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    for (size_t i = 1; name && i < tls->context_count; i++) {
        if (X509_check_host(SSL_CTX_get0_certificate(tls->contexts[i]), name, 0, 0, NULL) == 1)
            return SSL_set_SSL_CTX(ssl, tls->contexts[i]) ? SSL_TLSEXT_ERR_OK
                                                          : SSL_TLSEXT_ERR_ALERT_FATAL;
    }
    return SSL_TLSEXT_ERR_OK;
}

static void set_up_server(struct tls *tls, SSL_CTX *context, bool demands_certificate)
{
    /* Tickets resume sessions without a cache that clients could fill. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_session_id_context(context, (const unsigned char *)"rota", 4);
    SSL_CTX_set_tlsext_servername_callback(context, choose_certificate);
    SSL_CTX_set_tlsext_servername_arg(context, tls);
    if (tls->alpn_size)
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, tls);
    if (demands_certificate)
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
}

static int add_context(struct tls *tls, const rota_tls_options *options, rota_tls_certificate files)
{
    if (tls->is_server && !files.chain_file)
        return -EINVAL;
    SSL_CTX *context = SSL_CTX_new(tls->is_server ? TLS_server_method() : TLS_client_method());
    if (!context)
        return -ENOMEM;
    tls->contexts[tls->context_count++] = context;
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    if (tls->is_server)
        set_up_server(tls, context, options->trust_file);
    else
        rota__tickets_enable(context);

    if (options->trust_file && SSL_CTX_load_verify_file(context, options->trust_file) != 1)
        return load_error(ROTA_ECERTFILE);
    if (!options->trust_file && !tls->is_server && !tls->insecure)
        SSL_CTX_set_default_verify_paths(context);
    return files.chain_file ? load_certificate(context, files) : 0;
}

static int add_contexts(struct tls *tls, const rota_tls_options *options)
{
    if (options->context) {
        SSL_CTX_up_ref(options->context);
        tls->contexts[tls->context_count++] = options->context;
        return 0;
    }
    int error = add_context(tls, options, options->certificate);
    for (size_t i = 0; !error && i < options->more_certificate_count; i++)
        error = add_context(tls, options, options->more_certificates[i]);
    return error;
}

static int encode_alpn(struct tls *tls, const char *list)
{
    const char *separators = ", ";
    for (size_t size; list && *(list += strspn(list, separators)); list += size) {
        size = strcspn(list, separators);
        if (size >= sizeof tls->alpn - tls->alpn_size)
            return -ENAMETOOLONG;
        tls->alpn[tls->alpn_size] = (unsigned char)size;
        memcpy(tls->alpn + tls->alpn_size + 1, list, size);
        tls->alpn_size += (unsigned)size + 1;
    }
    return 0;
}

/* An option that would have no effect is refused, since it may be one that security rests on. */
static int check(const rota_tls_options *options, bool is_server)
{
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    if (options->server_name && strlen(options->server_name) >= MAX_NAME)
        return -ENAMETOOLONG;
    size_t more = options->more_certificate_count;
    bool has_files = options->certificate.chain_file || options->trust_file || more;
    bool wrong_side = is_server ? options->server_name || options->insecure : more > 0;
    bool overridden = options->context && (has_files || (is_server && options->alpn));
    bool incomplete = (options->certificate.key_file && !options->certificate.chain_file) ||
                      (more && !options->more_certificates);
    bool out_of_range = options->handshake_timeout.ns < 0 || more > MAX_CERTIFICATES;
    return wrong_side || overridden || incomplete || out_of_range ? -EINVAL : 0;
}

static int make_filter(const rota_tls_options *options, bool is_server, rota_filter **filter)
{
    static const rota_tls_options defaults;
    options = options ? options : &defaults;
    if (!filter)
        return -EINVAL;
    *filter = NULL;
    int error = check(options, is_server);
    if (error)
        return error;
    size_t contexts = 1 + options->more_certificate_count;
    struct tls *tls = OPENSSL_zalloc(sizeof *tls + contexts * sizeof(SSL_CTX *));
    if (!tls)
        return -ENOMEM;
    tls->base.calls = &rota__tls_calls;
    tls->base.handshake_timeout.ns =
        OR_DEFAULT(options->handshake_timeout.ns, rota_seconds(DEFAULT_HANDSHAKE_S).ns);
    tls->references = 1;
    tls->max_handshakes = OR_DEFAULT(options->max_handshakes, DEFAULT_MAX_HANDSHAKES);
    tls->is_server = is_server;
    tls->insecure = options->insecure;
    if (options->server_name)
        memcpy(tls->server_name, options->server_name, strlen(options->server_name));
    pthread_mutex_init(&tls->tickets.lock, NULL);

    ERR_clear_error();
    tls->bio_method = rota__tls_bio_method();
    error = tls->bio_method ? encode_alpn(tls, options->alpn) : -ENOMEM;
    if (!error)
        error = add_contexts(tls, options);
    ERR_clear_error();
    if (error)
        rota_tls_free(&tls->base);
    else
        *filter = &tls->base;
    return error;
}

int rota_tls_client(const rota_tls_options *options, rota_filter **filter)
{
    return make_filter(options, false, filter);
}

int rota_tls_server(const rota_tls_options *options, rota_filter **filter)
{
    return make_filter(options, true, filter);
}
