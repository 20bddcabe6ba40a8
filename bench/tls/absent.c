/* Stands in for this folder in a build without OpenSSL. */
#include "bench/tls/tls.h"

bool tls_is_built(void)
{
    return false;
}

bool tls_write_certificate(const char *path, struct line *problem)
{
    (void)path;
    return FAIL(problem, "rota-bench was built without OpenSSL");
}

struct tls *tls_new_client(void)
{
    return NULL;
}

void tls_free(struct tls *tls)
{
    (void)tls;
}

bool tls_feed(struct tls *tls, const char *data, size_t size)
{
    (void)tls, (void)data, (void)size;
    return false;
}

int tls_handshake(struct tls *tls)
{
    (void)tls;
    return -1;
}

bool tls_is_established(const struct tls *tls)
{
    (void)tls;
    return false;
}

ssize_t tls_read(struct tls *tls, char *buffer, size_t capacity)
{
    (void)tls, (void)buffer, (void)capacity;
    return -1;
}

bool tls_write(struct tls *tls, const char *data, size_t size)
{
    (void)tls, (void)data, (void)size;
    return false;
}

size_t tls_output(struct tls *tls, const char **data)
{
    (void)tls;
    *data = "";
    return 0;
}

void tls_output_sent(struct tls *tls, size_t size)
{
    (void)tls, (void)size;
}
