/* What a client keeps in order to resume. A name has one slot, which a newer ticket takes over.
 * Sessions are copied in and out, because OpenSSL spoils one whose connection ends uncleanly. */
#include "tls/tls.h"

#include <openssl/lhash.h>
#include <string.h>

static struct ticket *slot_for(const struct session *session)
{
    return &session->tls->tickets.slots[OPENSSL_LH_strhash(session->name) % TICKET_SLOTS];
}

static void free_ticket(struct ticket ticket)
{
    OPENSSL_free(ticket.name);
    SSL_SESSION_free(ticket.session);
}

static int keep(SSL *ssl, SSL_SESSION *issued)
{
    const struct session *session = rota__tls_session_of(ssl);
    struct ticket ticket = {OPENSSL_strdup(session->name), SSL_SESSION_dup(issued)};
    if (ticket.name && ticket.session) {
        struct ticket *slot = slot_for(session);
        pthread_mutex_lock(&session->tls->tickets.lock);
        struct ticket old = *slot;
        *slot = ticket;
        pthread_mutex_unlock(&session->tls->tickets.lock);
        ticket = old;
    }
    free_ticket(ticket);
    return 0; /* `issued` stays OpenSSL's */
}

void rota__tickets_enable(SSL_CTX *context)
{
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, keep);
}

void rota__tickets_offer(struct session *session)
{
    const struct ticket *slot = slot_for(session);
    SSL_SESSION *copy = NULL;
    pthread_mutex_lock(&session->tls->tickets.lock);
    /* Resuming skips verification, so it must be to the very name that was verified. */
    if (slot->name && strcmp(slot->name, session->name) == 0)
        copy = SSL_SESSION_dup(slot->session);
    pthread_mutex_unlock(&session->tls->tickets.lock);
    if (copy)
        SSL_set_session(session->ssl, copy);
    SSL_SESSION_free(copy);
}

void rota__tickets_free(struct tickets *tickets)
{
    for (size_t i = 0; i < TICKET_SLOTS; i++)
        free_ticket(tickets->slots[i]);
    pthread_mutex_destroy(&tickets->lock);
}
