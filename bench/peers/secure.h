/* TLS for the peers, whose libraries have none. Without OpenSSL there is no such job. */
#ifndef BENCH_SECURE_H
#define BENCH_SECURE_H

#include "config.h"

#include "bench/peers/peer.h"

#ifdef HAVE_OPENSSL

/* The handler for the "tls" job. */
void secure_serve(void);

/* Answers what was read, as peer_answer() does. Under TLS, `*session` starts as NULL and holds the
 * connection's state. Returns false if the connection is to be closed. */
bool secure_answer(void **session, void *connection, const char *data, size_t size,
                   void (*reply)(void *connection, const char *data, size_t size));
void secure_end(void *session);

#else

static inline bool secure_answer(void **session, void *connection, const char *data, size_t size,
                                 void (*reply)(void *connection, const char *data, size_t size))
{
    (void)session;
    peer_answer(connection, data, size, reply);
    return true;
}

static inline void secure_end(void *session)
{
    (void)session;
}

#endif

#endif
