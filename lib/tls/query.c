/* What a program can ask about a stream's TLS. */
#include "tls/tls.h"

static struct session *session_of(rota_stream stream)
{
    void *session;
    return rota__filter_session(stream, &rota__tls_calls, &session) == 0 ? session : NULL;
}

SSL *rota_tls_ssl(rota_stream stream)
{
    const struct session *session = session_of(stream);
    return session ? session->ssl : NULL;
}

const char *rota_tls_alpn(rota_stream stream)
{
    const struct session *session = session_of(stream);
    return session && session->alpn[0] ? session->alpn : NULL;
}

const char *rota_tls_server_name(rota_stream stream)
{
    const SSL *ssl = rota_tls_ssl(stream);
    return ssl ? SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name) : NULL;
}

bool rota_tls_resumed(rota_stream stream)
{
    const SSL *ssl = rota_tls_ssl(stream);
    return ssl && SSL_session_reused(ssl);
}

const char *rota_tls_error(rota_stream stream)
{
    const struct session *session = session_of(stream);
    return session ? session->cause : NULL;
}
