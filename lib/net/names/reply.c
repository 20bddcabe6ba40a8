#include "net/names/reply.h"

#include "base/options.h"

/* The header of a message: RFC 1035, section 4.1.1. */
enum { FIRST_FLAGS = 2, SECOND_FLAGS = 3, ANSWER_COUNT = 6, EXTRA_COUNT = 10, HEADER_SIZE = 12 };
enum { AUTHORITATIVE = 0x04 };                   /* in the first flags */
enum { RECURSION_AVAILABLE = 0x80, CODE = 0xf }; /* in the second */
enum { NO_ERROR = 0, SERVER_FAILURE = 2, NO_SUCH_NAME = 3, NOT_IMPLEMENTED = 4, REFUSED = 5 };

static enum reply_kind kind_of_message(const unsigned char *header)
{
    switch (header[SECOND_FLAGS] & CODE) {
    case NO_ERROR:
        break;
    case SERVER_FAILURE:
        return REPLY_SERVER_FAILURE;
    case NO_SUCH_NAME:
        return REPLY_NO_SUCH_NAME;
    case NOT_IMPLEMENTED:
    case REFUSED:
        return REPLY_REFUSED;
    default:
        return REPLY_REJECTED;
    }
    if (header[ANSWER_COUNT] || header[ANSWER_COUNT + 1])
        return REPLY_RECORDS;
    /* A server that neither holds the zone nor recurses knows nothing of the name. */
    bool knows = header[FIRST_FLAGS] & AUTHORITATIVE ||
                 header[SECOND_FLAGS] & RECURSION_AVAILABLE || header[EXTRA_COUNT] ||
                 header[EXTRA_COUNT + 1];
    return knows ? REPLY_EMPTY : REPLY_REFUSED;
}

static struct reply local_error(int error)
{
    return (struct reply){REPLY_LOCAL_ERROR, error};
}

static struct reply read_status(const struct channel *channel, int status)
{
    switch (status) {
    case ARES_ETIMEOUT:
        return (struct reply){REPLY_SILENCE};
    case ARES_EBADNAME:
    case ARES_ENOTFOUND: /* c-ares would not send it */
        return (struct reply){REPLY_BAD_NAME};
    case ARES_ENOMEM:
        return local_error(-ENOMEM);
    case ARES_ECANCELLED:
    case ARES_EDESTRUCTION:
        return local_error(OR_DEFAULT(channel->watch_error, -ECANCELED));
    default:
        return channel->socket_error ? local_error(channel->socket_error)
                                     : (struct reply){REPLY_UNREACHABLE};
    }
}

struct reply rota__reply_read(const struct channel *channel, int family, int status,
                              const unsigned char *message, int size)
{
    if (!message || size < HEADER_SIZE)
        return read_status(channel, status);
    struct reply reply = {kind_of_message(message)};
    if (reply.kind != REPLY_RECORDS)
        return reply;
    status = family == AF_INET ? ares_parse_a_reply(message, size, &reply.host, NULL, NULL)
                               : ares_parse_aaaa_reply(message, size, &reply.host, NULL, NULL);
    if (status == ARES_SUCCESS || status == ARES_ENODATA)
        return reply;
    return status == ARES_ENOMEM ? local_error(-ENOMEM) : (struct reply){REPLY_REFUSED};
}
