/* Answering each GET with a greeting or with one file. */
#ifndef EXAMPLES_HTTP_RESPOND_H
#define EXAMPLES_HTTP_RESPOND_H

#include <rota.h>

/* For the streams of an HTTP server's clients. */
rota_stream_options http_client_options(void);
/* Call this before serving. Returns 0 or a negative error. */
int http_respond_with_file(const char *path);

#endif
