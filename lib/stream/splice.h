/* The loop's one kernel pipe, through which bytes pass from socket to socket without being copied.
 *
 * It holds bytes only from rota__splice_receive() to rota__splice_finish(), and none of the
 * program's code runs in between. What the socket does not take is copied to its stream's output.
 * It is opened when it is needed, and closed by the next trim.
 */
#ifndef ROTA_STREAM_SPLICE_H
#define ROTA_STREAM_SPLICE_H

#include "stream/state.h"

/* Whether the stream's bytes can be spliced in that direction just now. */
bool rota__stream_can_splice(const struct stream *stream, enum direction direction);
/* Opens the pipe if need be. After a failure or a refusal, it is false until the next trim. */
bool rota__splice_is_ready(rota_loop *loop);

/* These three are as in os/splice.h, but a refusal gives -EAGAIN. */
int rota__splice_receive(rota_loop *loop, int socket, size_t limit);
int rota__splice_send(rota_loop *loop, int socket);
bool rota__splice_read(rota_loop *loop, char *buffer, size_t size);
/* Discards what is left. */
void rota__splice_finish(rota_loop *loop);

#endif
