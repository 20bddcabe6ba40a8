/* Descriptors that a stream's peer has passed, until the program takes them. */
#ifndef ROTA_STREAM_FDS_H
#define ROTA_STREAM_FDS_H

#include "stream/state.h"

/* Takes the descriptors that came with received bytes. */
int rota__stream_keep_fds(rota_loop *loop, struct stream *stream, const int *fds, size_t count);
void rota__stream_drop_fds(rota_loop *loop, struct stream *stream);

#endif
