/* Reading certificates, keys and trust from files, and choosing which to present. */
#include "base/options.h"
#include "tls/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>

/* Some clients refuse a handshake message of 32 KiB. */
enum { MOST_BYTES_OF_ISSUERS = 24 * 1024 };

static _Thread_local char file_error[512];

const char *rota_tls_file_error(void)
{
    return file_error[0] ? file_error : NULL;
}

void rota__certificates_forget_error(void)
{
    file_error[0] = '\0';
}

/* A file that could not be read gives its errno; one that made no sense, `otherwise`. */
static int blame_file(const char *path, int otherwise)
{
    unsigned long first = ERR_peek_error();
    int error = ERR_SYSTEM_ERROR(first) ? -ERR_GET_REASON(first) : -otherwise;
    const char *reason = ERR_SYSTEM_ERROR(first) ? NULL : ERR_reason_error_string(first);
    snprintf(file_error, sizeof file_error, reason ? "%.300s: %s (%s)" : "%.300s: %s", path,
             rota_strerror(error), reason);
    return error;
}

/* OpenSSL would otherwise ask on the terminal. */
static int no_passphrase(char *buffer, int size, int writing, void *arg)
{
    (void)buffer, (void)size, (void)writing, (void)arg;
    return -1;
}

/* `reader` is a connection that is never made. It checks the files as its context would. */
static int read_pair(SSL *reader, rota_tls_certificate files, struct key_pair *pair)
{
    SSL_certs_clear(reader);
    if (SSL_use_certificate_chain_file(reader, files.chain_file) != 1)
        return blame_file(files.chain_file, ROTA_ECERTFILE);
    const char *key_file = OR_DEFAULT(files.key_file, files.chain_file);
    if (SSL_use_PrivateKey_file(reader, key_file, SSL_FILETYPE_PEM) != 1 ||
        SSL_check_private_key(reader) != 1)
        return blame_file(key_file, ROTA_EKEYFILE);
    STACK_OF(X509) *chain = NULL;
    SSL_get0_chain_certs(reader, &chain);
    if (chain && !(pair->chain = X509_chain_up_ref(chain)))
        return -ENOMEM;
    X509_up_ref(pair->leaf = SSL_get_certificate(reader));
    EVP_PKEY_up_ref(pair->key = SSL_get_privatekey(reader));
    return 0;
}

static int read_pairs(struct settings *settings)
{
    const rota_tls_options *options = &settings->options;
    size_t more = options->more_certificate_count;
    if (more && !(settings->more_pairs = OPENSSL_zalloc(more * sizeof *settings->more_pairs)))
        return -ENOMEM;
    SSL *reader = SSL_new(settings->context);
    if (!reader)
        return -ENOMEM;
    SSL_set_default_passwd_cb(reader, no_passphrase);
    int error = 0;
    if (options->certificate.chain_file)
        error = read_pair(reader, options->certificate, &settings->default_pair);
    for (size_t i = 0; !error && i < more; i++)
        error = read_pair(reader, options->more_certificates[i], &settings->more_pairs[i]);
    SSL_free(reader);
    return error;
}

static bool have_same_names(const X509 *a, const X509 *b)
{
    int in_a = X509_get_ext_by_NID(a, NID_subject_alt_name, -1);
    int in_b = X509_get_ext_by_NID(b, NID_subject_alt_name, -1);
    if (in_a < 0 || in_b < 0)
        return in_a == in_b && X509_subject_name_cmp(a, b) == 0;
    return ASN1_OCTET_STRING_cmp(X509_EXTENSION_get_data(X509_get_ext(a, in_a)),
                                 X509_EXTENSION_get_data(X509_get_ext(b, in_b))) == 0;
}

/* OpenSSL holds one pair for each type of key, and the last that it is given stays. So in this
 * function and in choose_by_name(), pairs are given in the reverse of the order of preference. */
static int use_default_pairs(const struct settings *settings)
{
    const struct key_pair *usual = &settings->default_pair;
    for (size_t i = settings->options.more_certificate_count; i-- > 0;) {
        const struct key_pair *twin = &settings->more_pairs[i];
        if (have_same_names(twin->leaf, usual->leaf) &&
            !SSL_CTX_use_cert_and_key(settings->context, twin->leaf, twin->key, twin->chain, 1))
            return blame_file(settings->options.more_certificates[i].chain_file, ROTA_ECERTFILE);
    }
    if (!SSL_CTX_use_cert_and_key(settings->context, usual->leaf, usual->key, usual->chain, 1))
        return blame_file(settings->options.certificate.chain_file, ROTA_ECERTFILE);
    return 0;
}

/* So that a client with several certificates can choose. With too many, it has to guess. */
static void name_issuers(SSL_CTX *context, const char *trust_file)
{
    STACK_OF(X509_NAME) *issuers = SSL_load_client_CA_file(trust_file);
    int size = 0;
    for (int i = 0; i < sk_X509_NAME_num(issuers) && size <= MOST_BYTES_OF_ISSUERS; i++)
        size += i2d_X509_NAME(sk_X509_NAME_value(issuers, i), NULL);
    if (size <= MOST_BYTES_OF_ISSUERS)
        SSL_CTX_set_client_CA_list(context, issuers);
    else
        sk_X509_NAME_pop_free(issuers, X509_NAME_free);
}

/* A file that holds only revocation lists loads too. */
static bool trusts_anyone(const SSL_CTX *context)
{
    STACK_OF(X509) *trusted = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(context));
    bool any = sk_X509_num(trusted) > 0;
    sk_X509_pop_free(trusted, X509_free);
    return any;
}

static int load_trust(const struct settings *settings)
{
    SSL_CTX *context = settings->context;
    const char *path = settings->options.trust_file;
    if (!path) {
        if (!settings->is_server && !settings->options.insecure && !settings->options.context)
            SSL_CTX_set_default_verify_paths(context);
        return 0;
    }
    if (SSL_CTX_load_verify_file(context, path) != 1 || !trusts_anyone(context))
        return blame_file(path, ROTA_ECERTFILE);
    /* Whatever the file holds is trusted, whether or not it is a root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    if (settings->is_server) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        name_issuers(context, path);
    }
    return 0;
}

int rota__certificates_load(struct settings *settings)
{
    int error = read_pairs(settings);
    if (!error && settings->default_pair.leaf)
        error = use_default_pairs(settings);
    return error ? error : load_trust(settings);
}

static void free_pair(struct key_pair pair)
{
    X509_free(pair.leaf);
    sk_X509_pop_free(pair.chain, X509_free);
    EVP_PKEY_free(pair.key);
}

void rota__certificates_free(struct settings *settings)
{
    free_pair(settings->default_pair);
    for (size_t i = 0; settings->more_pairs && i < settings->options.more_certificate_count; i++)
        free_pair(settings->more_pairs[i]);
    OPENSSL_free(settings->more_pairs);
}

/* `certificate` may be NULL. */
static bool is_for(X509 *certificate, const char *name)
{
    return certificate && X509_check_host(certificate, name, 0, 0, NULL) == 1;
}

/* OpenSSL then picks, from the types of key that it has been given, one that the client can use. */
static int choose_by_name(SSL *ssl, void *arg)
{
    const struct settings *settings = arg;
    const char *asked = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    char name[MAX_NAME];
    if (!asked || rota__peer_name_parse(asked, name) != 0)
        return 1;
    bool found = false;
    for (size_t i = settings->options.more_certificate_count; i-- > 0;) {
        const struct key_pair *pair = &settings->more_pairs[i];
        if (!is_for(pair->leaf, name))
            continue;
        if (!found && !is_for(SSL_get_certificate(ssl), name))
            SSL_certs_clear(ssl);
        found = true;
        if (SSL_use_cert_and_key(ssl, pair->leaf, pair->key, pair->chain, 1) != 1)
            return 0;
    }
    return 1;
}

void rota__certificates_choose_by_name(SSL *ssl, struct settings *settings)
{
    if (settings->more_pairs)
        SSL_set_cert_cb(ssl, choose_by_name, settings);
}

/* No more than `most`. `certificate` may be NULL. */
static int64_t seconds_left(const X509 *certificate, int64_t most)
{
    int days, seconds;
    if (!certificate)
        return most;
    if (!ASN1_TIME_diff(&days, &seconds, NULL, X509_get0_notAfter(certificate)))
        return 0;
    return SMALLER((int64_t)days * 24 * 3600 + seconds, most);
}

int64_t rota__certificates_resumable_until(const SSL *ssl)
{
    int64_t now = time(NULL);
    int64_t left = seconds_left(SSL_get_certificate(ssl), LONGEST_RESUMPTION_S);
    const STACK_OF(X509) *chain = SSL_get0_verified_chain(ssl);
    for (int i = 0; i < sk_X509_num(chain); i++)
        left = seconds_left(sk_X509_value(chain, i), left);
    return now + left;
}
