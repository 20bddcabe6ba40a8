/* What a server does to the streams that it has accepted, when it shuts down. */
#ifndef ROTA_STREAM_DISMISS_H
#define ROTA_STREAM_DISMISS_H

#include "stream/state.h"

/* How far a stream is in waiting for the input that had arrived when its server shut down. */
enum dismissal {
    DISMISSAL_NONE,
    DISMISSAL_AWAITS_POLL,    /* there may have been none since */
    DISMISSAL_AWAITS_BACKEND, /* which may hold input that polls have left behind */
    DISMISSAL_COUNTS_UNREAD,  /* until what the socket held has been offered */
};

/* Has on_server_shutdown run once, after the input that has arrived has been offered. For a stream
 * that has yet to open, this only sets `owes_dismissal`, and is called again when it has. */
void rota__stream_dismiss(rota_loop *loop, struct stream *stream);

/* For a stream that has extras, and has received so many bytes. */
static inline void dismissal_note_input(struct stream *stream, size_t size)
{
    struct stream_extras *extras = stream->extras;
    if (UNLIKELY(extras->dismissal == DISMISSAL_COUNTS_UNREAD))
        extras->unread -= (uint32_t)SMALLER(size, extras->unread);
}

/* These act on the streams that were accepted from `origin`, or from any if it is NULL. */

/* With NULL, streams that are accepted later are dismissed too. */
void rota__streams_dismiss(rota_loop *loop, const struct stream_origin *origin);
void rota__streams_time_out(rota_loop *loop, const struct stream_origin *origin);

#endif
