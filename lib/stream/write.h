/* Writing: the calls that add to a stream's output, and the limits on it. */
#ifndef ROTA_STREAM_WRITE_H
#define ROTA_STREAM_WRITE_H

#include "stream/state.h"

/* As rota_stream_write(). */
int rota__stream_write(rota_loop *loop, struct stream *stream, const char *data, size_t size);
/* The same, for all that is in the loop's kernel pipe. The stream takes writes, and can splice. */
int rota__stream_write_spliced(rota_loop *loop, struct stream *stream, size_t size);

static inline bool stream_takes_writes(const struct stream *stream)
{
    return stream->output_state == OUTPUT_OPEN && stream_is_live(stream);
}

#endif
