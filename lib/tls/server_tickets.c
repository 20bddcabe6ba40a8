/* The tickets that a server issues. They resume sessions without a cache that clients could fill.
 *
 * A key seals tickets for one period and opens them for one more, and is then erased. Each ticket
 * also says until when the full handshake that it descends from may be resumed. */
#include "base/compiler.h"
#include "tls/tls.h"

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <string.h>

/* What OpenSSL's key callback returns. */
enum { KEY_ERROR = -1, KEY_UNKNOWN = 0, KEY_READY = 1 };

static void erase_old_keys(struct settings *settings, int64_t period)
{
    for (size_t i = 0; i < COUNT_OF(settings->ticket_keys); i++) {
        struct ticket_key *key = &settings->ticket_keys[i];
        if (key->period && key->period != period && key->period != period - 1)
            OPENSSL_cleanse(key, sizeof *key);
    }
}

/* NULL if no key could be made. */
static const struct ticket_key *key_for_sealing(struct settings *settings, int64_t period)
{
    struct ticket_key *key = &settings->ticket_keys[period & 1];
    if (!key->period && RAND_bytes(key->name, sizeof key->name) == 1 &&
        RAND_priv_bytes(key->cipher_key, sizeof key->cipher_key) == 1 &&
        RAND_priv_bytes(key->mac_key, sizeof key->mac_key) == 1)
        key->period = period;
    return key->period ? key : NULL;
}

static const struct ticket_key *key_named(const struct settings *settings,
                                          const unsigned char *name)
{
    for (size_t i = 0; i < COUNT_OF(settings->ticket_keys); i++) {
        const struct ticket_key *key = &settings->ticket_keys[i];
        if (key->period && memcmp(key->name, name, sizeof key->name) == 0)
            return key;
    }
    return NULL;
}

/* The cipher and the digest are those that OpenSSL uses with a key of its own. */
static bool start_using(struct ticket_key *key, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                        EVP_MAC_CTX *mac, int sealing)
{
    const OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)"SHA256", 6),
                                 OSSL_PARAM_END};
    return (!sealing || RAND_bytes(iv, EVP_CIPHER_get_iv_length(EVP_aes_256_cbc())) == 1) &&
           EVP_CipherInit_ex2(cipher, EVP_aes_256_cbc(), key->cipher_key, iv, sealing, NULL) &&
           EVP_MAC_init(mac, key->mac_key, sizeof key->mac_key, digest);
}

static int provide_key(SSL *ssl, unsigned char *name, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                       EVP_MAC_CTX *mac, int sealing)
{
    struct settings *settings = rota__tls_session_of(ssl)->settings;
    pthread_mutex_lock(&settings->lock);
    int64_t period = time(NULL) / TICKET_LIFETIME_S + 1;
    erase_old_keys(settings, period);
    const struct ticket_key *found =
        sealing ? key_for_sealing(settings, period) : key_named(settings, name);
    struct ticket_key key = found ? *found : (struct ticket_key){0};
    pthread_mutex_unlock(&settings->lock);
    if (!found)
        return sealing ? KEY_ERROR : KEY_UNKNOWN;
    if (sealing)
        memcpy(name, key.name, sizeof key.name);
    bool ready = start_using(&key, iv, cipher, mac, sealing);
    OPENSSL_cleanse(&key, sizeof key);
    return ready ? KEY_READY : KEY_ERROR;
}

/* 0 if the session does not say. */
static int64_t resumable_until(SSL_SESSION *session)
{
    void *data;
    size_t size;
    int64_t until = 0;
    if (SSL_SESSION_get0_ticket_appdata(session, &data, &size) && size == sizeof until)
        memcpy(&until, data, size);
    return until;
}

static int date_ticket(SSL *ssl, void *arg)
{
    (void)arg;
    SSL_SESSION *session = SSL_get0_session(ssl);
    int64_t until = SSL_session_reused(ssl) ? resumable_until(session)
                                            : rota__certificates_resumable_until(ssl);
    int64_t left = LARGER(until - time(NULL), 1);
    SSL_SESSION_set_timeout(session, (long)SMALLER(left, TICKET_LIFETIME_S));
    return SSL_SESSION_set1_ticket_appdata(session, &until, sizeof until);
}

static SSL_TICKET_RETURN judge_ticket(SSL *ssl, SSL_SESSION *session, const unsigned char *key_name,
                                      size_t key_name_size, SSL_TICKET_STATUS status, void *arg)
{
    (void)key_name, (void)key_name_size, (void)arg;
    if (status != SSL_TICKET_SUCCESS || time(NULL) >= resumable_until(session))
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    /* A TLS 1.3 client may use each ticket only once. */
    return SSL_version(ssl) == TLS1_3_VERSION ? SSL_TICKET_RETURN_USE_RENEW : SSL_TICKET_RETURN_USE;
}

/* A ticket from one name must not resume a session under another (RFC 6066, section 3). OpenSSL
 * resumes only within one session context, so each name gets its own. */
static int bind_to_name(SSL *ssl, int *alert, void *arg)
{
    (void)arg;
    const unsigned char *name = NULL;
    size_t size = 0;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &name, &size);
    if (EVP_Digest(name, size, digest, NULL, EVP_sha256(), NULL) &&
        SSL_set_session_id_context(ssl, digest, sizeof digest))
        return SSL_CLIENT_HELLO_SUCCESS;
    *alert = SSL_AD_INTERNAL_ERROR;
    return SSL_CLIENT_HELLO_ERROR;
}

void rota__server_tickets_enable(SSL_CTX *context)
{
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_tlsext_ticket_key_evp_cb(context, provide_key);
    SSL_CTX_set_session_ticket_cb(context, date_ticket, judge_ticket, NULL);
    SSL_CTX_set_client_hello_cb(context, bind_to_name, NULL);
}
