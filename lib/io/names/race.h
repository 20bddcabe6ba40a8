/* Connecting by name, with Happy Eyeballs (RFC 8305). */
#ifndef ROTA_IO_NAMES_RACE_H
#define ROTA_IO_NAMES_RACE_H

#include "io/address.h"
#include "io/stream/stream.h"

/* Opens or fails the stream later. After an error here, nothing is attached to it. */
int rota__race_start(rota_loop *loop, struct stream *stream, const struct host_and_port *name);

#endif
