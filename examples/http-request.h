/* Finds one HTTP/1 request that has no body. */
#ifndef EXAMPLES_HTTP_REQUEST_H
#define EXAMPLES_HTTP_REQUEST_H

#include <stdbool.h>
#include <stddef.h>

enum { MAX_REQUEST = 16 * 1024 };

struct request {
    size_t size;         /* 0 until it is complete */
    const char *refusal; /* the status to refuse it with, or NULL */
    bool head_only;
    bool http_1_0;
    bool closes; /* the connection, after the response */
};

/* Reads the request at the start of `data`, which may be incomplete. */
struct request parse_request(const char *data, size_t size);

#endif
