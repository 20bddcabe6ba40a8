/* Running the callbacks for what has happened to a stream. */
#ifndef ROTA_STREAM_NOTIFY_H
#define ROTA_STREAM_NOTIFY_H

#include "stream/state.h"

/* Does all the work that is due, other than starting a filter. */
void rota__stream_notify(rota_loop *loop, struct stream *stream);
/* The same for a stream whose wait in a rotation is over. */
void rota__stream_begin_slice(rota_loop *loop, struct stream *stream);

#endif
