/* Received bytes as a value. */
#ifndef ROTA_ASYNC_RECEIVED_BYTES_H
#define ROTA_ASYNC_RECEIVED_BYTES_H

#include "core/loop.h"

/* As rota__value_copy(), for bytes of which the caller leaves none and reads none again. The value
 * may take over the buffer that they are in. */
rota_value rota__value_take_bytes(rota_loop *loop, const char *data, size_t size);
/* Owns `block`, which came from loop_alloc(). The value's bytes lie within it, and it overwrites
 * the pointer's worth before them and the byte after. */
rota_value rota__value_take_block(rota_loop *loop, void *block, char *data, size_t size);
/* Whether it has taken over a buffer or a block. */
bool rota__value_is_received(const rota_value *value);

#endif
