/* A TLS filter's life: making it, replacing its settings, and freeing it. */
#include "base/options.h"
#include "tls/tls.h"

#include <errno.h>
#include <openssl/rand.h>

enum { DEFAULT_HANDSHAKE_S = 10 };

static struct tls *tls_of(rota_filter *filter)
{
    return CONTAINER_OF(filter, struct tls, base);
}

static void retain(rota_filter *filter)
{
    tls_of(filter)->references++;
}

void rota_tls_free(rota_filter *filter)
{
    if (!filter || --tls_of(filter)->references > 0)
        return;
    struct tls *tls = tls_of(filter);
    rota__settings_release(tls->settings);
    pthread_mutex_destroy(&tls->lock);
    BIO_meth_free(tls->bio_method);
    OPENSSL_free(tls);
}

/* Returns a reference. */
static struct settings *present_settings(struct tls *tls)
{
    pthread_mutex_lock(&tls->lock);
    struct settings *settings = tls->settings;
    settings->references++;
    pthread_mutex_unlock(&tls->lock);
    return settings;
}

static int open_session(rota_filter *filter, struct filter_link link, const char *host,
                        void **session)
{
    struct tls *tls = tls_of(filter);
    return rota__session_open(tls, present_settings(tls), link, host, session);
}

static rota_duration handshake_timeout(const void *session)
{
    rota_duration given = ((const struct session *)session)->settings->options.handshake_timeout;
    return given.ns ? given : rota_seconds(DEFAULT_HANDSHAKE_S);
}

static const char *explain(const void *session)
{
    return ((const struct session *)session)->cause;
}

const struct filter_calls rota__tls_calls = {
    .retain = retain,
    .release = rota_tls_free,
    .open = open_session,
    .handshake_timeout = handshake_timeout,
    .start = rota__session_start,
    .receive = rota__session_receive,
    .send = rota__session_send,
    .shutdown = rota__session_shutdown,
    .explain = explain,
    .close = rota__session_close,
};

static int make_filter(const rota_tls_options *options, bool is_server, rota_filter **filter)
{
    static const rota_tls_options defaults;
    if (!filter)
        return -EINVAL;
    *filter = NULL;
    struct settings *settings;
    int error = rota__settings_new(options ? options : &defaults, is_server, &settings);
    if (error)
        return error;
    struct tls *tls = OPENSSL_zalloc(sizeof *tls);
    if (!tls || !(tls->bio_method = rota__tls_bio_method())) {
        OPENSSL_free(tls);
        rota__settings_release(settings);
        return -ENOMEM;
    }
    tls->base.calls = &rota__tls_calls;
    tls->references = 1;
    pthread_mutex_init(&tls->lock, NULL);
    tls->settings = settings;
    *filter = &tls->base;
    return 0;
}

int rota_tls_client(const rota_tls_options *options, rota_filter **filter)
{
    return make_filter(options, false, filter);
}

int rota_tls_server(const rota_tls_options *options, rota_filter **filter)
{
    return make_filter(options, true, filter);
}

int rota_tls_reload(rota_filter *filter, const rota_tls_options *options)
{
    if (!filter || filter->calls != &rota__tls_calls)
        return -EINVAL;
    struct tls *tls = tls_of(filter);
    struct settings *old = present_settings(tls), *fresh;
    int error = rota__settings_new(options ? options : &old->options, old->is_server, &fresh);
    rota__settings_release(old);
    if (error)
        return error;
    fresh->is_reloaded = true;
    if (RAND_bytes(fresh->reload_mark, sizeof fresh->reload_mark) != 1) {
        rota__settings_release(fresh);
        return -ROTA_ETLS;
    }
    pthread_mutex_lock(&tls->lock);
    old = tls->settings;
    tls->settings = fresh;
    pthread_mutex_unlock(&tls->lock);
    rota__settings_release(old);
    return 0;
}
