/* Finds the head of one HTTP/1 request. */
#ifndef EXAMPLES_HTTP_REQUEST_H
#define EXAMPLES_HTTP_REQUEST_H

#include <stdbool.h>
#include <stddef.h>

enum { MAX_REQUEST = 16 * 1024 };

struct request {
    size_t size;         /* of the head; 0 until that is complete */
    const char *refusal; /* the status to refuse it with, or NULL */
    const char *target;  /* within the data, so not terminated */
    size_t target_size;
    size_t body_size;
    bool has_length;
    bool is_post;
    bool head_only;
    bool expects_continue; /* the client waits for "100 Continue" before it sends the body */
    bool http_1_0, http_1_1;
    bool closes; /* the connection, after the response */
};

/* Reads the request at the start of `data`, which may be incomplete. It may be a GET or a HEAD, or
 * unless `max_body` is 0, a POST. The caller reads the body. `max_body` is under SIZE_MAX / 10. */
struct request parse_request(const char *data, size_t size, size_t max_body);

#endif
