/* From a filter's options to its settings. */
#include "base/options.h"
#include "tls/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <string.h>

enum { MAX_CERTIFICATES = 65536 };

/* For TLS 1.2: forward secrecy and authenticated encryption only (RFC 9325, 4.1 and 4.2). */
static const char ciphers[] = "ECDHE+AESGCM:ECDHE+CHACHA20";
/* 112 bits: RSA keys of 2,048 bits, and no signatures with SHA-1 (RFC 9325, 4.5). */
enum { SECURITY_LEVEL = 2 };

/* An option that would have no effect is refused, since it may be one that security rests on. */
static int check(const rota_tls_options *options, bool is_server)
{
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    if (options->server_name && strlen(options->server_name) >= MAX_NAME)
        return -ENAMETOOLONG;
    size_t more = options->more_certificate_count;
    bool wrong_side = is_server ? options->server_name || options->insecure : more > 0;
    bool overridden = options->context && (options->certificate.chain_file || options->trust_file);
    bool needs_certificate = options->certificate.key_file || (is_server && !options->context);
    bool incomplete = (needs_certificate && !options->certificate.chain_file) ||
                      (more && !options->more_certificates);
    bool out_of_range = options->handshake_timeout.ns < 0 || more > MAX_CERTIFICATES;
    if (wrong_side || overridden || incomplete || out_of_range)
        return -EINVAL;
    for (size_t i = 0; i < more; i++) {
        if (!options->more_certificates[i].chain_file)
            return -EINVAL;
    }
    return 0;
}

static const char *copy_text(const char *text, bool *failed)
{
    const char *copy = text ? OPENSSL_strdup(text) : NULL;
    *failed |= text && !copy;
    return copy;
}

static rota_tls_certificate copy_paths(rota_tls_certificate files, bool *failed)
{
    return (rota_tls_certificate){copy_text(files.chain_file, failed),
                                  copy_text(files.key_file, failed)};
}

/* On failure, the copy can still be freed. */
static int copy_options(rota_tls_options *copy, const rota_tls_options *options)
{
    size_t count = options->more_certificate_count;
    rota_tls_certificate *more = count ? OPENSSL_malloc(count * sizeof *more) : NULL;
    bool failed = count && !more;
    *copy = *options;
    copy->more_certificates = more;
    copy->more_certificate_count = more ? count : 0;
    for (size_t i = 0; more && i < count; i++)
        more[i] = copy_paths(options->more_certificates[i], &failed);
    copy->certificate = copy_paths(options->certificate, &failed);
    copy->trust_file = copy_text(options->trust_file, &failed);
    copy->server_name = copy_text(options->server_name, &failed);
    copy->alpn = copy_text(options->alpn, &failed);
    return failed ? -ENOMEM : 0;
}

static void free_paths(rota_tls_certificate files)
{
    OPENSSL_free((void *)files.chain_file);
    OPENSSL_free((void *)files.key_file);
}

static void free_options(const rota_tls_options *options)
{
    for (size_t i = 0; i < options->more_certificate_count; i++)
        free_paths(options->more_certificates[i]);
    OPENSSL_free((void *)options->more_certificates);
    free_paths(options->certificate);
    OPENSSL_free((void *)options->trust_file);
    OPENSSL_free((void *)options->server_name);
    OPENSSL_free((void *)options->alpn);
}

static int encode_alpn(struct settings *settings, const char *list)
{
    const char *separators = ", ";
    for (size_t size; list && *(list += strspn(list, separators)); list += size) {
        size = strcspn(list, separators);
        if (size >= sizeof settings->alpn - settings->alpn_size)
            return -ENAMETOOLONG;
        settings->alpn[settings->alpn_size] = (unsigned char)size;
        memcpy(settings->alpn + settings->alpn_size + 1, list, size);
        settings->alpn_size += (unsigned)size + 1;
    }
    return 0;
}

/* A context of the program's may also serve other filters, and connections that are not rota's. */
static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *arg)
{
    (void)arg;
    const struct session *session = rota__tls_session_of(ssl);
    if (!session || session->settings->alpn_size == 0)
        return SSL_TLSEXT_ERR_NOACK;
    int result = SSL_select_next_proto((unsigned char **)chosen, size, session->settings->alpn,
                                       session->settings->alpn_size, offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* RFC 6066 has a server that uses the name say so. */
static int acknowledge_name(SSL *ssl, int *alert, void *arg)
{
    (void)ssl, (void)alert, (void)arg;
    return SSL_TLSEXT_ERR_OK;
}

/* The system's configuration may raise the version and the level, but cannot lower them. */
static SSL_CTX *new_context(bool is_server)
{
    SSL_CTX *context = SSL_CTX_new(is_server ? TLS_server_method() : TLS_client_method());
    if (!context || !SSL_CTX_set_cipher_list(context, ciphers)) {
        SSL_CTX_free(context);
        return NULL;
    }
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    if (SSL_CTX_get_security_level(context) < SECURITY_LEVEL)
        SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_options(context, SSL_OP_NO_COMPRESSION);
    SSL_CTX_clear_options(context, SSL_OP_LEGACY_SERVER_CONNECT | SSL_OP_ALLOW_NO_DHE_KEX |
                                       SSL_OP_ALLOW_UNSAFE_LEGACY_RENEGOTIATION |
                                       SSL_OP_NO_EXTENDED_MASTER_SECRET);
    if (is_server) {
        SSL_CTX_set_tlsext_servername_callback(context, acknowledge_name);
        rota__server_tickets_enable(context);
    } else {
        rota__client_tickets_enable(context);
    }
    return context;
}

static int fill_in(struct settings *settings, const rota_tls_options *options)
{
    int error = copy_options(&settings->options, options);
    if (!error)
        error = encode_alpn(settings, options->alpn);
    if (!error && options->server_name && options->server_name[0])
        error = rota__peer_name_parse(options->server_name, settings->server_name);
    if (error)
        return error;
    if (!options->context)
        settings->context = new_context(settings->is_server);
    else if (SSL_CTX_up_ref(options->context))
        settings->context = options->context;
    return settings->context ? rota__certificates_load(settings) : -ENOMEM;
}

/* A context of the program's may be in use on other threads, so it is written to only once. */
static void enable_alpn(SSL_CTX *context)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int mark = -1;
    pthread_mutex_lock(&lock);
    if (mark < 0)
        mark = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    if (mark < 0 || !SSL_CTX_get_ex_data(context, mark)) {
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
        if (mark >= 0)
            SSL_CTX_set_ex_data(context, mark, context);
    }
    pthread_mutex_unlock(&lock);
}

int rota__settings_new(const rota_tls_options *options, bool is_server, struct settings **result)
{
    rota__certificates_forget_error();
    int error = check(options, is_server);
    if (error)
        return error;
    struct settings *settings = OPENSSL_zalloc(sizeof *settings);
    if (!settings)
        return -ENOMEM;
    settings->references = 1;
    settings->is_server = is_server;
    pthread_mutex_init(&settings->lock, NULL);
    ERR_clear_error();
    error = fill_in(settings, options);
    ERR_clear_error();
    if (error) {
        rota__settings_release(settings);
        return error;
    }
    if (is_server && settings->alpn_size)
        enable_alpn(settings->context);
    *result = settings;
    return 0;
}

void rota__settings_release(struct settings *settings)
{
    if (--settings->references > 0)
        return;
    SSL_CTX_free(settings->context);
    rota__certificates_free(settings);
    rota__client_tickets_free(settings);
    free_options(&settings->options);
    pthread_mutex_destroy(&settings->lock);
    OPENSSL_clear_free(settings, sizeof *settings);
}
