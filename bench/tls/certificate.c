#include "bench/tls/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>

enum { KEY_BITS = 2048, DAY_SECONDS = 24 * 60 * 60 };

static bool name_as_its_own_issuer(X509 *certificate)
{
    const unsigned char *text = (const unsigned char *)"rota-bench";
    X509_NAME *name = X509_NAME_new();
    bool named = name && X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, text, -1, -1, 0) &&
                 X509_set_subject_name(certificate, name) &&
                 X509_set_issuer_name(certificate, name);
    X509_NAME_free(name);
    return named;
}

static bool sign_for_itself(X509 *certificate, EVP_PKEY *key)
{
    return name_as_its_own_issuer(certificate) && X509_set_pubkey(certificate, key) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), 30L * DAY_SECONDS) &&
           X509_sign(certificate, key, EVP_sha256());
}

bool tls_write_certificate(const char *path, struct line *problem)
{
    static EVP_PKEY *key;
    static X509 *certificate;
    static bool is_signed;
    if (!key)
        key = EVP_RSA_gen(KEY_BITS);
    if (key && !certificate) {
        certificate = X509_new();
        is_signed = certificate && sign_for_itself(certificate, key);
    }
    BIO *file = is_signed ? BIO_new_file(path, "w") : NULL;
    bool written = file && PEM_write_bio_X509(file, certificate) &&
                   PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL) &&
                   BIO_flush(file) == 1;
    BIO_free(file);
    return written || FAIL(problem, "no certificate: %s", ERR_error_string(ERR_get_error(), NULL));
}
