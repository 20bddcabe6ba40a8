/* TLS on one stream. */
#include "base/compiler.h"
#include "tls/tls.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

/* Delivered at a time. */
enum { PLAIN_BYTES = 4 * SSL3_RT_MAX_PLAIN_LENGTH };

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

static void close_session(void *state)
{
    struct session *session = state;
    end_handshake(session);
    SSL_free(session->ssl);
    rota__filter_free(session->link.loop, session);
}

static bool set_up_client(struct session *session)
{
    SSL *ssl = session->ssl;
    const struct tls *tls = session->tls;
    struct in6_addr ip;
    bool numeric =
        inet_pton(AF_INET, session->name, &ip) == 1 || inet_pton(AF_INET6, session->name, &ip) == 1;
    SSL_set_connect_state(ssl);
    SSL_set_verify(ssl, tls->insecure ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (tls->alpn_size && SSL_set_alpn_protos(ssl, tls->alpn, tls->alpn_size) != 0)
        return false;
    if (!session->name[0])
        return true;
    rota__tickets_offer(session);
    /* An address may not be sent as a server name. */
    if (numeric)
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), session->name) == 1;
    return X509_VERIFY_PARAM_set1_host(SSL_get0_param(ssl), session->name, 0) == 1 &&
           SSL_set_tlsext_host_name(ssl, session->name) == 1;
}

static bool set_up(struct session *session)
{
    SSL *ssl = session->ssl = SSL_new(session->tls->contexts[0]);
    BIO *bio = ssl ? BIO_new(session->tls->bio_method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    /* With these, whatever the context says, a write is whole and no handshake begins again. */
    SSL_set_options(ssl, SSL_OP_NO_RENEGOTIATION);
    SSL_clear_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ASYNC);
    SSL_set_mode(ssl, SSL_MODE_AUTO_RETRY | SSL_MODE_RELEASE_BUFFERS);
    if (!session->tls->is_server)
        return set_up_client(session);
    SSL_set_accept_state(ssl);
    return true;
}

static int open_session(rota_filter *filter, struct filter_link link, const char *host,
                        void **state)
{
    struct tls *tls = CONTAINER_OF(filter, struct tls, base);
    const char *name = tls->server_name[0] || tls->is_server || !host ? tls->server_name : host;
    size_t length = strlen(name);
    length -= length > 0 && name[length - 1] == '.'; /* certificates leave the root out */
    if (length == 0 && !tls->is_server && !tls->insecure)
        return -EDESTADDRREQ;

    struct session *session = rota__filter_alloc(link.loop, sizeof *session + length + 1);
    if (!session)
        return -ENOMEM;
    *session = (struct session){.tls = tls, .link = link, .handshaking = true};
    memcpy(session->name, name, length);
    session->name[length] = '\0';
    int error = ++tls->handshakes > tls->max_handshakes ? -EBUSY : set_up(session) ? 0 : -ENOMEM;
    if (error) {
        ERR_clear_error();
        close_session(session);
    } else {
        *state = session;
    }
    return error;
}

static int shake_hands(void *state)
{
    struct session *session = state;
    forget_errors();
    int result = SSL_do_handshake(session->ssl);
    if (result != 1)
        return SSL_get_error(session->ssl, result) == SSL_ERROR_WANT_READ ? 0 : failure(session);
    const unsigned char *protocol;
    unsigned size;
    SSL_get0_alpn_selected(session->ssl, &protocol, &size);
    if (size)
        memcpy(session->alpn, protocol, size);
    end_handshake(session);
    rota__filter_ready(session->link);
    return 0;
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

static int receive(void *state, const char *data, size_t size)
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

static int send_records(void *state, const char *data, size_t size)
{
    struct session *session = state;
    size_t written;
    if (session->mid_message)
        return -EAGAIN;
    return SSL_write_ex(session->ssl, data, size, &written) ? 0 : failure(session);
}

static int say_goodbye(void *state)
{
    struct session *session = state;
    if (session->mid_message)
        return -EAGAIN;
    return SSL_shutdown(session->ssl) < 0 ? failure(session) : 0;
}

const struct filter_calls rota__tls_calls = {
    .retain = rota__tls_retain,
    .release = rota_tls_free,
    .open = open_session,
    .start = shake_hands,
    .receive = receive,
    .send = send_records,
    .shutdown = say_goodbye,
    .close = close_session,
};
