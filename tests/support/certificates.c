#include "certificates.h"

#include "harness.h"

#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <unistd.h>

enum { DAY_S = 86400, MOST = 32 };

static struct certificate made[MOST];
static int made_count;

static void remove_files(void)
{
    for (int i = 0; i < made_count; i++)
        unlink(made[i].file);
}

static void extend(X509 *x509, int nid, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, nid, value);
    ck_assert_int_eq(X509_add_ext(x509, extension, -1), 1);
    X509_EXTENSION_free(extension);
}

static void save(struct certificate *certificate, const struct certificate *issuer)
{
    snprintf(certificate->file, sizeof certificate->file, "/tmp/rota-certificate-XXXXXX");
    FILE *file = fdopen(mkstemp(certificate->file), "w");
    ck_assert_ptr_nonnull(file);
    ck_assert(PEM_write_X509(file, certificate->x509));
    if (issuer->is_intermediate)
        ck_assert(PEM_write_X509(file, issuer->x509));
    ck_assert(PEM_write_PrivateKey(file, certificate->key, NULL, NULL, 0, NULL, NULL));
    ck_ok(fclose(file));
}

const struct certificate *issue_certificate(struct certificate_request request)
{
    const struct certificate *issuer = request.issuer;
    long days = request.days_from_now, days_left = request.days_left ? request.days_left : 1;
    ck_assert_int_lt(made_count, MOST);
    if (made_count == 0)
        atexit(remove_files);
    struct certificate *certificate = &made[made_count++];
    X509 *x509 = certificate->x509 = X509_new();
    certificate->key = request.key ? request.key : EVP_EC_gen("P-256");
    certificate->is_intermediate = issuer && !request.names;
    issuer = issuer ? issuer : certificate;

    char subject[32];
    snprintf(subject, sizeof subject, "test %d", made_count);
    X509_NAME *name = X509_NAME_new();
    X509_NAME_add_entry_by_txt(name, "O", MBSTRING_ASC, (unsigned char *)subject, -1, -1, 0);
    X509_set_subject_name(x509, name);
    X509_NAME_free(name);
    X509_set_issuer_name(x509, X509_get_subject_name(issuer->x509));
    X509_set_version(x509, X509_VERSION_3);
    ASN1_INTEGER_set(X509_get_serialNumber(x509), made_count);
    X509_gmtime_adj(X509_getm_notBefore(x509), (days - 1) * DAY_S);
    X509_gmtime_adj(X509_getm_notAfter(x509), (days + days_left) * DAY_S);
    X509_set_pubkey(x509, certificate->key);
    if (!request.names)
        extend(x509, NID_basic_constraints, "critical,CA:TRUE");
    else
        extend(x509, NID_subject_alt_name, request.names);
    ck_assert_int_gt(X509_sign(x509, issuer->key, EVP_sha256()), 0);
    save(certificate, issuer);
    return certificate;
}

const struct certificate *new_certificate(const struct certificate *issuer, const char *names,
                                          int days_from_now)
{
    return issue_certificate((struct certificate_request){issuer, names, days_from_now});
}
