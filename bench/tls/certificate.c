#include "bench/tls/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KEY_BITS = 2048, DAY_SECONDS = 24 * 60 * 60 };

static bool sign_for_itself(X509 *certificate, EVP_PKEY *key)
{
    X509_NAME *name = X509_get_subject_name(certificate);
    return X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"rota-bench",
                                      -1, -1, 0) &&
           X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), 30L * DAY_SECONDS) &&
           X509_sign(certificate, key, EVP_sha256());
}

static bool write_new_certificate(int fd)
{
    EVP_PKEY *key = EVP_RSA_gen(KEY_BITS);
    X509 *certificate = X509_new();
    BIO *file = BIO_new_fd(fd, BIO_NOCLOSE);
    bool written = key && certificate && file && sign_for_itself(certificate, key) &&
                   PEM_write_bio_X509(file, certificate) &&
                   PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL);
    BIO_free(file);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return written;
}

bool tls_certificate(struct line *path, struct line *problem)
{
    static int made = -1;
    if (made < 0) {
        /* Children inherit it, and no file is left however the run ends. */
        int fd = memfd_create("certificate", 0);
        if (fd < 0)
            return FAIL(problem, "memfd_create: %s", strerror(errno));
        if (!write_new_certificate(fd)) {
            close(fd);
            return FAIL(problem, "no certificate: %s", ERR_error_string(ERR_get_error(), NULL));
        }
        made = fd;
    }
    *path = line_of("/proc/self/fd/%d", made);
    return true;
}
