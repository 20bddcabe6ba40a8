/* Deciding when a stream's input is spliced rather than received.
 *
 * A splice costs more than a copy unless it is large. So a stream receives as usual until a large
 * input comes that its reader could have taken spliced. From then on it only polls, and chooses for
 * each input, until a run of small ones has used up its credit.
 */
#ifndef ROTA_STREAM_BULK_H
#define ROTA_STREAM_BULK_H

#include "stream/state.h"

/* Here the two cost the same. */
enum { SMALLEST_SPLICE = 32 * 1024 };

/* For a stream with extras that has polled as readable. Returns how many bytes it has moved into
 * the loop's kernel pipe, which must be delivered next. After 0, the caller receives instead. */
size_t rota__bulk_splice_input(rota_loop *loop, struct stream *stream);
void rota__bulk_update_credit(rota_loop *loop, struct stream *stream, size_t size);

/* For a stream with extras that has delivered so many bytes, in either way. */
static inline void bulk_note_input(rota_loop *loop, struct stream *stream, size_t size)
{
    if (size >= SMALLEST_SPLICE || stream->extras->bulk_credit)
        rota__bulk_update_credit(loop, stream, size);
}

#endif
