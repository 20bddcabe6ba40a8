/* Getting a stream's output to the kernel. */
#ifndef ROTA_STREAM_SEND_H
#define ROTA_STREAM_SEND_H

#include "stream/state.h"

/* The kind's functions, which send for the streams that have been written to. */
void rota__streams_flush(rota_loop *loop, void *part);
void rota__streams_flush_early(rota_loop *loop, void *part, bool all);
/* Sends what it can without waiting for the flush. The stream's output stays in being. */
void rota__stream_send_now(rota_loop *loop, struct stream *stream);

#endif
