/* A stream as the value of a promise. */
#ifndef ROTA_STREAM_AWAIT_VALUE_H
#define ROTA_STREAM_AWAIT_VALUE_H

#include "stream/state.h"

/* Freeing the value closes the stream. If memory runs out, it is closed now and the value is an
 * error. */
rota_value rota__stream_value(rota_loop *loop, struct stream *stream);
/* The destructor of such a value. */
HIDDEN void rota__value_close_stream(rota_value *value);

#endif
