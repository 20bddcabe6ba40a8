/* Making and opening streams, for the rest of the library.
 *
 * state.h says what a stream is. Input passes through receive.c, filtering.c and offer.c, and waits
 * in kept.c; output passes through write.c, filtering.c and send.c, and waits in output.c. Others
 * attach through hook.h and filter.h.
 */
#ifndef ROTA_STREAM_STREAM_H
#define ROTA_STREAM_STREAM_H

#include "stream/dismiss.h"

/* A stream that is connecting, with no descriptor. `host` is the name by which a filter should know
 * the peer, or NULL. Until it has a descriptor or has been handed out, it can be discarded. */
int rota__stream_new(rota_loop *loop, struct stream_config *config, const char *host, void *arg,
                     struct stream **stream);
void rota__stream_discard(rota_loop *loop, struct stream *stream);
/* Gives it a connected descriptor. Follow with rota__stream_run_due() or rota__handle_defer(). */
void rota__stream_connected(rota_loop *loop, struct stream *stream, int fd);
/* Both at once, for a connection that was accepted. On failure `fd` is closed. */
int rota__stream_accept(rota_loop *loop, struct stream_config *config, int fd, void *arg,
                        struct stream **stream);
/* Does the work that is due, callbacks included. */
void rota__stream_run_due(rota_loop *loop, struct stream *stream);

/* adopt.c */

enum adoption {
    ADOPT_READ_END,  /* of a pipe; it is non-blocking, and has no copy */
    ADOPT_WRITE_END, /* likewise */
    ADOPT_SHARED,    /* as rota_stream_adopt() */
    ADOPT_ACCEPTED,  /* as rota_stream_adopt_accepted() */
};

int rota__stream_adopt(rota_loop *loop, int fd, enum adoption adoption,
                       const rota_stream_options *options, void *arg, rota_stream *stream);

/* describe.c */

void rota__stream_describe(struct handle *handle, struct listing *listing);
void rota__stream_tally(rota_loop *loop, void *state, rota_stats *stats);

#endif
