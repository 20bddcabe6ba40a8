/* The name by which a client knows its server. */
#include "base/text.h"
#include "tls/tls.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/socket.h>

enum { LONGEST_LABEL = 63 };

static bool is_numeric(const char *name)
{
    struct in6_addr ip;
    return inet_pton(AF_INET, name, &ip) == 1 || inet_pton(AF_INET6, name, &ip) == 1;
}

/* OpenSSL would take a name that starts with a dot to stand for every name under it. */
static bool is_host_name(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    for (;; name++) {
        size_t length = strspn(name, allowed);
        if (length == 0 || length > LONGEST_LABEL)
            return false;
        name += length;
        if (*name != '.')
            return *name == '\0';
    }
}

int rota__peer_name_parse(const char *text, char name[MAX_NAME])
{
    size_t length = strlen(text);
    text = trim(text, &length);
    if (length >= 2 && text[0] == '[' && text[length - 1] == ']')
        text++, length -= 2;
    /* Certificates leave out an IPv6 address's zone, and a name's root. */
    const char *zone = memchr(text, ':', length) ? memchr(text, '%', length) : NULL;
    if (zone)
        length = (size_t)(zone - text);
    else if (length > 0 && text[length - 1] == '.')
        length--;
    if (length >= MAX_NAME)
        return -ROTA_EADDRESS;
    memcpy(name, text, length);
    name[length] = '\0';
    return is_numeric(name) || is_host_name(name) ? 0 : -ROTA_EADDRESS;
}

int rota__peer_name_require(SSL *ssl, const char *name)
{
    X509_VERIFY_PARAM *verification = SSL_get0_param(ssl);
    SSL_set_hostflags(ssl, X509_VERIFY_PARAM_get_hostflags(verification) |
                               X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    errno = 0;
    /* An address may not be sent as a server name. */
    if (is_numeric(name) ? X509_VERIFY_PARAM_set1_ip_asc(verification, name) == 1
                         : X509_VERIFY_PARAM_set1_host(verification, name, 0) == 1 &&
                               SSL_set_tlsext_host_name(ssl, name) == 1)
        return 0;
    /* Versions of OpenSSL differ in the names that they take, and give no reason for a refusal. */
    return errno == ENOMEM ? -ENOMEM : -ROTA_EADDRESS;
}
