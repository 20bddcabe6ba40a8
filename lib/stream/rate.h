/* Rate limits, as a stream sees them. */
#ifndef ROTA_STREAM_RATE_H
#define ROTA_STREAM_RATE_H

#include "stream/stream.h"

enum direction { READING, WRITING };

/* How many bytes the stream may move now. After 0 it waits, and is served in its turn. */
size_t rota__rate_allowance(rota_loop *loop, struct stream *stream, enum direction direction);
void rota__rate_spend(struct stream *stream, enum direction direction, size_t size);
/* Reads as much as the limit allows from a stream that may be readable. */
void rota__rate_read(rota_loop *loop, struct stream *stream);

#endif
