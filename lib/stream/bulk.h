/* Taking large input without a copy, in one of two ways. A reader that can take it spliced has it
 * spliced. A message that is too large for one receive is gathered in place, as kept input.
 *
 * Either needs the stream to receive for itself, and costs more than a copy unless the input is
 * large. So a stream receives as usual until an input comes that could have been taken in such a
 * way. From then on it only polls, until a run of small inputs has used up its credit.
 */
#ifndef ROTA_STREAM_BULK_H
#define ROTA_STREAM_BULK_H

#include "stream/state.h"

/* Here a splice and a copy cost the same. */
enum { SMALLEST_BULK = 32 * 1024 };

/* For a stream with extras that has polled as readable. Returns how many bytes it has taken, which
 * must be delivered next. If the stream has kept input they end it, and otherwise they are in the
 * loop's kernel pipe. After 0, the caller receives instead. */
size_t rota__bulk_take_input(rota_loop *loop, struct stream *stream);
/* For a stream that has delivered so many bytes, in any way. It need not be told of less than
 * SMALLEST_BULK unless it has credit. */
void rota__bulk_update_credit(rota_loop *loop, struct stream *stream, size_t size);

/* For a stream with extras that is to choose afresh. The caller updates its receiving. */
static inline void bulk_forget(struct stream *stream)
{
    stream->extras->bulk_credit = 0;
    stream->extras->message_shift = 0;
}

#endif
