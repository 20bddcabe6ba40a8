/* What http2 says: nghttp2's callbacks, which answer each GET and HEAD with a file. */
#ifndef EXAMPLES_HTTP2_RESPOND_H
#define EXAMPLES_HTTP2_RESPOND_H

#include "http2-files.h"

#include <nghttp2/nghttp2.h>
#include <stdbool.h>

enum { MAX_REQUESTS = 100 }; /* under way at once on a connection */

/* What the connections of one loop share. */
struct site {
    struct file_cache cache;
    char date[32];
};

struct body {
    struct file *file; /* NULL if this is unused */
    uint64_t offset;
    bool head_only;
};

struct responder {
    struct site *site;
    /* Of the request that is arriving. HTTP/2 never interleaves the headers of two. */
    enum { METHOD_OTHER, METHOD_GET, METHOD_HEAD } method;
    char path[MAX_PATH];
    struct body bodies[MAX_REQUESTS];
};

/* Makes a server's session, which borrows `responder`. NULL if memory has run out. */
nghttp2_session *responder_open(struct responder *responder, struct site *site);
void responder_close(struct responder *responder, nghttp2_session *session);

#endif
