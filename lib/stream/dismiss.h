/* What a server does to the streams that it has accepted, when it shuts down. */
#ifndef ROTA_STREAM_DISMISS_H
#define ROTA_STREAM_DISMISS_H

#include "stream/state.h"

/* Has on_server_shutdown run once, after the input that has arrived has been offered. For a stream
 * that has yet to open, this only sets `owes_dismissal`, and is called again when it has. */
void rota__stream_dismiss(rota_loop *loop, struct stream *stream);

/* For a stream that has extras, and has received so many bytes. */
static inline void dismissal_note_input(struct stream *stream, size_t size)
{
    struct stream_extras *extras = stream->extras;
    extras->unread -= (uint32_t)SMALLER(size, extras->unread);
}

/* These act on the streams that were accepted from `origin`, or from any if it is NULL. */

/* With NULL, streams that are accepted later are dismissed too. */
void rota__streams_dismiss(rota_loop *loop, const struct stream_origin *origin);
/* For a shutdown that has run out of time: tells those that are still waiting to be told, and sends
 * what they write. The second then closes them all. */
void rota__streams_tell_now(rota_loop *loop, const struct stream_origin *origin);
void rota__streams_time_out(rota_loop *loop, const struct stream_origin *origin);

#endif
