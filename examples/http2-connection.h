/* An nghttp2 session on a stream, with backpressure and a graceful shutdown. */
#ifndef EXAMPLES_HTTP2_CONNECTION_H
#define EXAMPLES_HTTP2_CONNECTION_H

#include <rota.h>

/* For the streams of an HTTP/2 server's clients, whose arg must start as a struct site. */
rota_stream_options http2_client_options(void);

#endif
