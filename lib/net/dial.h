/* A socket that is connecting on a stream's behalf. A stream may have several: the first to connect
 * becomes its own, and the rest are closed, as all are when the stream ends. */
#ifndef ROTA_NET_DIAL_H
#define ROTA_NET_DIAL_H

#include "stream/hook.h"

/* Told how a dial ended: with 0, just before the stream opens. */
typedef void dial_fn(rota_loop *loop, struct stream *stream, int error);

/* An error here is of this process's making; the peer's or the network's goes to `ended`. Without
 * that, this is the stream's only dial: it lends its descriptor, and its failure is the stream's.
 * `local` is the address to connect from, or is all zero. */
int rota__dial(rota_loop *loop, struct stream *stream, rota_address *address,
               const rota_address *local, dial_fn *ended);
bool rota__is_dialling(const struct stream *stream);

#endif
