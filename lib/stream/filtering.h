/* The stream's side of filter.h. Errors close the stream, unless they are returned. */
#ifndef ROTA_STREAM_FILTERING_H
#define ROTA_STREAM_FILTERING_H

#include "stream/filter.h"
#include "stream/state.h"

/* Filtered at a time: large enough for an efficient send, small enough to stay in the cache. */
enum { FILTER_BATCH = 128 * 1024 };

/* Makes the filter's session. A stream that is connected then begins its handshake. */
int rota__filtering_add(rota_loop *loop, struct stream *stream, rota_filter *filter,
                        const char *host);
/* Starts the filter and its deadline. Returns the error, if any, that input is to end with. */
int rota__filtering_start(rota_loop *loop, struct stream *stream);
/* Takes bytes from the socket, or with a size of 0, its end. Returns as the last does. */
int rota__filtering_receive(struct stream *stream, const char *data, size_t size);
/* Moves enough output through the filter for one send. */
void rota__filtering_fill_wire(rota_loop *loop, struct stream *stream);
/* Why a stream that has a filter has failed, in words. */
const char *rota__filtering_explain(const struct stream *stream);
void rota__filtering_free(struct stream *stream);

static inline const struct filter_calls *filter_calls_of(const struct stream *stream)
{
    return stream->config->options.filter->calls;
}

#endif
