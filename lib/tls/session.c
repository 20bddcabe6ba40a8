/* TLS on one stream. */
#include "base/options.h"
#include "tls/tls.h"

#include <errno.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

/* Delivered at a time. */
enum { PLAIN_BYTES = 4 * SSL3_RT_MAX_PLAIN_LENGTH };
enum { DEFAULT_MAX_HANDSHAKES = 65536 };
/* A third of what RFC 8446, section 5.5, allows AES-GCM. */
enum { RECORDS_PER_KEY = 1 << 23 };

/* OpenSSL judges a call by the thread's error queue. Looking is cheaper than clearing. */
static void forget_errors(void)
{
    if (ERR_peek_error())
        ERR_clear_error();
}

static int verification_error(long result)
{
    switch (result) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return -ROTA_ECERTNAME;
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return -ROTA_ECERTTIME;
    default:
        return -ROTA_ECERT;
    }
}

static int failure(struct session *session)
{
    unsigned long first = ERR_peek_error();
    unsigned long last = ERR_peek_last_error();
    ERR_clear_error();
    rota__client_tickets_drop(session);
    if (session->emit_error)
        return session->emit_error;
    if (ERR_GET_REASON(last) == SSL_R_CERTIFICATE_VERIFY_FAILED) {
        long result = SSL_get_verify_result(session->ssl);
        session->cause = X509_verify_cert_error_string(result);
        return verification_error(result);
    }
    session->cause = ERR_reason_error_string(first);
    if (ERR_GET_REASON(first) == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE)
        return -ROTA_ECERT;
    return ERR_GET_REASON(first) == ERR_GET_REASON(ERR_R_MALLOC_FAILURE) ? -ENOMEM : -ROTA_ETLS;
}

static void end_handshake(struct session *session)
{
    if (session->handshaking)
        session->tls->handshakes--;
    session->handshaking = false;
}

void rota__session_close(void *state)
{
    struct session *session = state;
    /* A server that stalls or hangs up at the sight of a ticket would do so every time. */
    if (session->handshaking && session->resumable_until)
        rota__client_tickets_drop(session);
    end_handshake(session);
    SSL_free(session->ssl);
    rota__settings_release(session->settings);
    rota__filter_free(session->link.loop, session);
}

static int set_up_client(struct session *session)
{
    SSL *ssl = session->ssl;
    const struct settings *settings = session->settings;
    SSL_set_connect_state(ssl);
    SSL_set_verify(ssl, settings->options.insecure ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    if (settings->alpn_size && SSL_set_alpn_protos(ssl, settings->alpn, settings->alpn_size) != 0)
        return -ENOMEM;
    return session->name[0] ? rota__peer_name_require(ssl, session->name) : 0;
}

static int set_up(struct session *session)
{
    SSL *ssl = session->ssl = SSL_new(session->settings->context);
    BIO *bio = ssl ? BIO_new(session->tls->bio_method) : NULL;
    if (!bio)
        return -ENOMEM;
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    /* With these, whatever the context says, a write is whole and no handshake begins again. */
    SSL_set_options(ssl, SSL_OP_NO_RENEGOTIATION);
    SSL_clear_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ASYNC);
    SSL_set_mode(ssl, SSL_MODE_AUTO_RETRY | SSL_MODE_RELEASE_BUFFERS);
    if (!session->settings->is_server)
        return set_up_client(session);
    rota__certificates_choose_by_name(ssl, session->settings);
    /* A context of the program's keeps its ticket keys and its cache through a reload. */
    if (session->settings->is_reloaded)
        SSL_set_session_id_context(ssl, session->settings->reload_mark,
                                   sizeof session->settings->reload_mark);
    SSL_set_accept_state(ssl);
    return 0;
}

/* The name is left empty for a server, and for a client that needs none. */
static int find_peer_name(const struct settings *settings, const char *host, char name[MAX_NAME])
{
    memcpy(name, settings->server_name, MAX_NAME);
    if (name[0] || settings->is_server)
        return 0;
    if (!host)
        return settings->options.insecure ? 0 : -EDESTADDRREQ;
    return rota__peer_name_parse(host, name);
}

int rota__session_open(struct tls *tls, struct settings *settings, struct filter_link link,
                       const char *host, void **state)
{
    char name[MAX_NAME];
    int error = find_peer_name(settings, host, name);
    size_t size = error ? 0 : strlen(name) + 1;
    struct session *session = error ? NULL : rota__filter_alloc(link.loop, sizeof *session + size);
    if (!session) {
        rota__settings_release(settings);
        return error ? error : -ENOMEM;
    }
    *session =
        (struct session){.tls = tls, .settings = settings, .link = link, .handshaking = true};
    memcpy(session->name, name, size);
    size_t most = OR_DEFAULT(settings->options.max_handshakes, DEFAULT_MAX_HANDSHAKES);
    error = ++tls->handshakes > most ? -EBUSY : set_up(session);
    if (error) {
        ERR_clear_error();
        rota__session_close(session);
    } else {
        *state = session;
    }
    return error;
}

/* A resumed TLS 1.2 connection has its session's name. OpenSSL stores that only if a callback
 * acknowledges it, and a context of the program's may have none. */
static int remember_name(const struct session *session)
{
    SSL *ssl = session->ssl;
    SSL_SESSION *resumable = SSL_get_session(ssl);
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    if (!session->settings->is_server || !resumable || !name || SSL_session_reused(ssl) ||
        SSL_SESSION_get0_hostname(resumable))
        return 0;
    return SSL_SESSION_set1_hostname(resumable, name) ? 0 : -ENOMEM;
}

static int shake_hands(struct session *session)
{
    forget_errors();
    int result = SSL_do_handshake(session->ssl);
    if (result != 1 && SSL_get_error(session->ssl, result) == SSL_ERROR_WANT_READ)
        return remember_name(session);
    if (result != 1)
        return failure(session);
    const unsigned char *protocol;
    unsigned size;
    SSL_get0_alpn_selected(session->ssl, &protocol, &size);
    if (size)
        memcpy(session->alpn, protocol, size);
    end_handshake(session);
    rota__filter_ready(session->link);
    return 0;
}

int rota__session_start(void *state)
{
    struct session *session = state;
    if (session->name[0])
        rota__client_tickets_offer(session);
    return shake_hands(session);
}

/* Fills `plain` as far as the input allows. Returns OpenSSL's reason for stopping. */
static int decrypt(struct session *session, char *plain, size_t *size)
{
    forget_errors();
    for (size_t got = 0; *size < PLAIN_BYTES; *size += got) {
        if (session->input_size == 0 && !SSL_has_pending(session->ssl))
            return SSL_ERROR_WANT_READ;
        if (!SSL_read_ex(session->ssl, plain + *size, PLAIN_BYTES - *size, &got))
            return SSL_get_error(session->ssl, 0);
    }
    return SSL_ERROR_NONE;
}

static int deliver_records(struct session *session)
{
    char plain[PLAIN_BYTES];
    int reason;
    do {
        size_t size = 0;
        reason = decrypt(session, plain, &size);
        bool failed = reason != SSL_ERROR_NONE && reason != SSL_ERROR_WANT_READ &&
                      reason != SSL_ERROR_ZERO_RETURN;
        /* Before the program's code can disturb the error queue. */
        int error = failed ? failure(session) : 0;
        bool was_mid_message = session->mid_message;
        session->mid_message = reason == SSL_ERROR_WANT_READ && SSL_in_init(session->ssl);
        if (was_mid_message && !session->mid_message && !error)
            rota__filter_resume(session->link);
        rota__filter_deliver(session->link, plain, size);
        if (error)
            return error;
    } while (reason == SSL_ERROR_NONE);
    if (reason == SSL_ERROR_ZERO_RETURN)
        rota__filter_end(session->link, 0);
    return 0;
}

int rota__session_receive(void *state, const char *data, size_t size)
{
    struct session *session = state;
    if (size == 0) {
        session->cause = session->handshaking ? "the peer hung up during the handshake"
                                              : "the peer hung up without close_notify";
        return -ROTA_ETRUNCATED;
    }
    session->input = data;
    session->input_size = size;
    int error = session->handshaking ? shake_hands(session) : 0;
    if (!error && !session->handshaking)
        error = deliver_records(session);
    session->input_size = 0;
    return error;
}

/* The new key takes over with the next write. TLS 1.2 has no way to change one. */
static void count_records(struct session *session, size_t size)
{
    session->records_sent += size / SSL3_RT_MAX_PLAIN_LENGTH + 1;
    if (session->records_sent >= RECORDS_PER_KEY && SSL_version(session->ssl) >= TLS1_3_VERSION &&
        SSL_key_update(session->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
        session->records_sent = 0;
}

int rota__session_send(void *state, const char *data, size_t size)
{
    struct session *session = state;
    size_t written;
    if (session->mid_message)
        return -EAGAIN;
    count_records(session, size);
    return SSL_write_ex(session->ssl, data, size, &written) ? 0 : failure(session);
}

int rota__session_shutdown(void *state)
{
    struct session *session = state;
    if (session->mid_message)
        return -EAGAIN;
    return SSL_shutdown(session->ssl) < 0 ? failure(session) : 0;
}
