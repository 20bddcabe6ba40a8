/* Received bytes as a value. */
#ifndef ROTA_STREAM_AWAIT_BYTES_H
#define ROTA_STREAM_AWAIT_BYTES_H

#include "core/loop.h"

/* As rota__value_copy(), for bytes of which the caller leaves none and reads none again. The value
 * may take over the buffer that they are in. */
rota_value rota__value_take_bytes(rota_loop *loop, const char *data, size_t size);

#endif
