/* What came of asking about one family of one full name. */
#ifndef ROTA_NET_NAMES_REPLY_H
#define ROTA_NET_NAMES_REPLY_H

#include "net/names/channel.h"

enum reply_kind {
    /* No server has given an answer, so another may be asked. Each says more than those before. */
    REPLY_UNREACHABLE,
    REPLY_SILENCE,
    REPLY_REFUSED,
    REPLY_SERVER_FAILURE,
    /* These end the query. */
    REPLY_REJECTED, /* by any other error code, such as FORMERR */
    REPLY_NO_SUCH_NAME,
    REPLY_EMPTY,
    REPLY_RECORDS, /* perhaps only an alias, with no address */
    REPLY_BAD_NAME,
    REPLY_LOCAL_ERROR,
};

struct reply {
    enum reply_kind kind;
    int error;            /* for REPLY_LOCAL_ERROR */
    struct hostent *host; /* NULL, or the addresses, to be freed with ares_free_hostent() */
};

/* Reads what c-ares gave the callback of a query. */
struct reply rota__reply_read(const struct channel *channel, int family, int status,
                              const unsigned char *message, int size);

#endif
