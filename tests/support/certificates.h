/* Certificates made on the spot, in files that are removed at exit. */
#ifndef TESTS_CERTIFICATES_H
#define TESTS_CERTIFICATES_H

#include <openssl/x509.h>
#include <stdbool.h>

struct certificate {
    X509 *x509;
    EVP_PKEY *key;
    char file[64]; /* holds both, and an issuer that is an intermediate */
    bool is_intermediate;
};

struct certificate_request {
    const struct certificate *issuer; /* NULL for a root */
    const char *names;                /* NULL for an authority */
    int days_from_now;
    int days_left; /* from then; default 1 */
    EVP_PKEY *key; /* default: a new one on P-256 */
};

const struct certificate *issue_certificate(struct certificate_request request);

/* With no issuer, an authority. `names` is such as "DNS:a.test,IP:127.0.0.1". It is valid for a day
 * either side of `days_from_now`. */
const struct certificate *new_certificate(const struct certificate *issuer, const char *names,
                                          int days_from_now);

#endif
