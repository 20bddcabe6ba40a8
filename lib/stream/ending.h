/* The orderly ways for a stream to end. rota__stream_close_now() is the other. */
#ifndef ROTA_STREAM_ENDING_H
#define ROTA_STREAM_ENDING_H

#include "stream/state.h"

/* Ends output after what is queued. With `spare_socket`, the socket is left as it is, and its peer
 * sees no end. */
void rota__stream_end_output(rota_loop *loop, struct stream *stream, bool spare_socket);
/* As rota_stream_close(). */
void rota__stream_close(rota_loop *loop, struct stream *stream);
/* Closes it with `status`, an error, once the peer has had the output that is queued. */
void rota__stream_abort_after_output(rota_loop *loop, struct stream *stream, int status);
/* Takes the next step of ending, if what that was waiting for has happened. */
void rota__stream_continue_ending(rota_loop *loop, struct stream *stream);
/* Whether its socket was adopted, and has a copy that ending or resetting it would harm. */
bool rota__stream_shares_socket(const struct stream *stream);
/* For just before `fd`, the stream's socket, is closed: the peer must not mistake output that was
 * cut short for the whole. */
void rota__stream_reset_if_cut_short(const rota_loop *loop, const struct stream *stream, int fd);
/* Whether its socket was adopted, and is one of the process's standard streams. */
bool rota__stream_is_standard_socket(const struct stream *stream);

#endif
