/* Connecting by name, with Happy Eyeballs (RFC 8305). */
#ifndef ROTA_NET_NAMES_RACE_H
#define ROTA_NET_NAMES_RACE_H

#include "net/address.h"
#include "stream/stream.h"

/* Opens or fails the stream later. After an error here, nothing is attached to it. */
int rota__race_start(rota_loop *loop, struct stream *stream, const struct host_and_port *name,
                     const rota_address *local);

#endif
