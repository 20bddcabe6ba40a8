/* Descriptions of results. */
#include "rota.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

const char *rota_strerror(int error)
{
    int code = error < 0 && error != INT_MIN ? -error : error;
    switch (code) {
    case ESTALE:
        return "Stale handle: its object is gone";
    case ROTA_EEOF:
        return "End of input";
    case ROTA_EBACKEND:
        return "No backend of that name in this build";
    case ROTA_EADDRESS:
        return "Not an address: expected HOST:PORT, [IPV6]:PORT or a Unix socket's path";
    case ROTA_ENOHOST:
        return "No such host";
    case ROTA_EDNS:
        return "The name servers failed or did not answer";
    case ROTA_EUNHANDLED:
        return "A promise was rejected and had no handler";
    case ROTA_ETLS:
        return "TLS handshake or protocol failure";
    case ROTA_ECERT:
        return "The peer's certificate is not trusted";
    case ROTA_ECERTNAME:
        return "The peer's certificate is for another name";
    case ROTA_ECERTTIME:
        return "The peer's certificate has expired or is not yet valid";
    case ROTA_ECERTFILE:
        return "The file holds no usable PEM certificate";
    case ROTA_EKEYFILE:
        return "The file holds no unencrypted PEM key that matches the certificate";
    case ROTA_ETRUNCATED:
        return "The connection ended without TLS's closing message";
    default:
        return strerror(code);
    }
}
