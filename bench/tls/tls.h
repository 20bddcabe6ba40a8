/* OpenSSL between buffers, for the client and for the peers. It makes no system calls, so whoever
 * owns the socket reads it once and writes it once for any number of records. Without OpenSSL,
 * nothing can be made, and so nothing else is called. */
#ifndef BENCH_TLS_H
#define BENCH_TLS_H

#include "bench/common/text.h"

#include <sys/types.h>

struct tls;

bool tls_is_built(void);

/* certificate.c. Writes a PEM file with an RSA key and a certificate that it has signed. They are
 * made only once. */
bool tls_write_certificate(const char *path, struct line *problem);

/* These give NULL on failure. The client speaks TLS 1.3 with X25519 and AES-128-GCM only, so that
 * every server does the same work. It neither resumes sessions nor checks whom it talks to. */
struct tls *tls_new_client(void);
struct tls *tls_new_server(void);
/* Must succeed before tls_new_server(). */
bool tls_prepare_server(const char *certificate_path);
/* `tls` may be NULL. */
void tls_free(struct tls *tls);

/* Copies bytes that came from the socket. */
bool tls_feed(struct tls *tls, const char *data, size_t size);
/* Advances the handshake as far as what was fed allows. Returns 1 once it is done, 0, or -1. */
int tls_handshake(struct tls *tls);
bool tls_is_established(const struct tls *tls);
/* Decrypts until the buffer is full or the input runs out. Returns the size, or -1. */
ssize_t tls_read(struct tls *tls, char *buffer, size_t capacity);
/* Encrypts all of it. The handshake must be done. */
bool tls_write(struct tls *tls, const char *data, size_t size);

/* Lends what is waiting to go to the socket, until the next call, and returns its size. */
size_t tls_output(struct tls *tls, const char **data);
void tls_output_sent(struct tls *tls, size_t size);

#endif
