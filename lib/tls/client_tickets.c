/* What a client keeps in order to resume. A name has one slot, which a newer ticket takes over.
 * Sessions are copied in and out, because OpenSSL spoils one whose connection ends uncleanly. */
#include "tls/tls.h"

#include <openssl/lhash.h>
#include <string.h>

static struct ticket *lock_slot(const struct session *session)
{
    pthread_mutex_lock(&session->settings->lock);
    return &session->settings->tickets[OPENSSL_LH_strhash(session->name) % TICKET_SLOTS];
}

static void unlock_slot(const struct session *session)
{
    pthread_mutex_unlock(&session->settings->lock);
}

/* Resuming skips verification, so it must be to the very name that was verified. */
static bool is_for(const struct ticket *ticket, const struct session *session)
{
    return ticket->name && strcmp(ticket->name, session->name) == 0;
}

static void replace(struct ticket *slot, struct ticket ticket)
{
    OPENSSL_free(slot->name);
    SSL_SESSION_free(slot->session);
    *slot = ticket;
}

static int keep(SSL *ssl, SSL_SESSION *issued)
{
    const struct session *session = rota__tls_session_of(ssl);
    struct ticket ticket = {OPENSSL_strdup(session->name), SSL_SESSION_dup(issued),
                            SSL_session_reused(ssl) ? session->resumable_until
                                                    : rota__certificates_resumable_until(ssl)};
    if (ticket.name && ticket.session) {
        replace(lock_slot(session), ticket);
        unlock_slot(session);
    } else {
        replace(&ticket, (struct ticket){0});
    }
    return 0; /* `issued` stays OpenSSL's */
}

void rota__client_tickets_enable(SSL_CTX *context)
{
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, keep);
}

void rota__client_tickets_offer(struct session *session)
{
    const struct ticket *slot = lock_slot(session);
    bool usable = is_for(slot, session) && time(NULL) < slot->resumable_until;
    SSL_SESSION *copy = usable ? SSL_SESSION_dup(slot->session) : NULL;
    int64_t until = slot->resumable_until;
    unlock_slot(session);
    if (copy && SSL_set_session(session->ssl, copy))
        session->resumable_until = until;
    SSL_SESSION_free(copy);
}

void rota__client_tickets_drop(struct session *session)
{
    struct ticket *slot = lock_slot(session);
    if (is_for(slot, session))
        replace(slot, (struct ticket){0});
    unlock_slot(session);
}

void rota__client_tickets_free(struct settings *settings)
{
    for (size_t i = 0; i < TICKET_SLOTS; i++)
        replace(&settings->tickets[i], (struct ticket){0});
}
