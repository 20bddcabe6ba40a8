/* Taking bytes from the kernel, and passing them through the throttle and the filter. */
#ifndef ROTA_STREAM_RECEIVE_H
#define ROTA_STREAM_RECEIVE_H

#include "stream/state.h"

/* The `complete` function of a stream's receive. */
void rota__stream_received(rota_loop *loop, const struct completion *completion);
/* For a throttle that has made the stream wait. This runs the program's callbacks. */
void rota__stream_receive_now(rota_loop *loop, struct stream *stream);
/* Takes the input that a stream has left with the kernel while it waited for this slice. */
void rota__stream_receive_in_slice(rota_loop *loop, struct stream *stream);
/* Sees to DUE_HANDSHAKE, if that is due: at once if it is cheap, and else in a slice. */
void rota__stream_start_handshake(rota_loop *loop, struct stream *stream);
/* A handshake's slice: gives the filter what has come while it waited. */
void rota__stream_continue_handshake(rota_loop *loop, struct stream *stream);

#endif
