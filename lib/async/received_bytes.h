/* Received bytes as a value. */
#ifndef ROTA_ASYNC_RECEIVED_BYTES_H
#define ROTA_ASYNC_RECEIVED_BYTES_H

#include "core/loop.h"

/* As rota__value_copy(), for bytes of which the caller leaves none and reads none again. The value
 * may take over the buffer that they are in. */
rota_value rota__value_take_bytes(rota_loop *loop, const char *data, size_t size);
/* The destructor of a value that has. */
HIDDEN void rota__value_destroy_received(rota_value *value);

#endif
