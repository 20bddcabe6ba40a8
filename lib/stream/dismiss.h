/* What a server does to the streams that it has accepted, when it shuts down. */
#ifndef ROTA_STREAM_DISMISS_H
#define ROTA_STREAM_DISMISS_H

#include "stream/state.h"

/* Runs on_server_shutdown, once. A stream that has yet to open is told after it has. */
void rota__stream_dismiss(rota_loop *loop, struct stream *stream);
/* For such a stream, now that it has opened. The request that has arrived is offered first. */
void rota__stream_dismiss_after_poll(rota_loop *loop, struct stream *stream);

/* These act on the streams that were accepted from `origin`, or from any if it is NULL. */

/* With NULL, streams that are accepted later are dismissed too. */
void rota__streams_dismiss(rota_loop *loop, const struct stream_origin *origin);
void rota__streams_time_out(rota_loop *loop, const struct stream_origin *origin);

#endif
