/* What a stream has yet to send, and getting it to the kernel. */
#ifndef ROTA_STREAM_OUTPUT_H
#define ROTA_STREAM_OUTPUT_H

#include "stream/segments.h"
#include "stream/stream.h"

/* It exists only while there is something to send, to wait for, or to release. */
struct output {
    struct segments wire;  /* for the socket */
    struct segments plain; /* for the filter, which adds to `wire` */
    struct segments sent;  /* loans whose release callbacks are due */
    size_t allowance;      /* over the output limit, for a large write that found the queue empty */
    struct stream *stream;
    struct output *next_dirty;
    bool dirty; /* in the list to be sent at the next flush, which holds the stream */
    struct send_operation send;
    struct operation writable; /* runs while the socket is full */
};

/* The stream's output, made if need be and listed for the next flush; NULL when out of memory. */
struct output *rota__output_prepare(rota_loop *loop, struct stream *stream);
/* Something that held output back has passed: it goes at the next flush. */
void rota__output_resume(rota_loop *loop, struct stream *stream);
void rota__output_flush_all(rota_loop *loop, void *part);
/* Sends what it can without waiting for the flush. The output stays in being. */
void rota__output_send_now(rota_loop *loop, struct stream *stream);
/* The same, with `size` more bytes after those queued. Returns how many of those went. */
size_t rota__output_send_with(rota_loop *loop, struct stream *stream, const char *data,
                              size_t size);
void rota__output_release_sent(rota_loop *loop, struct stream *stream);
/* Releases every loan. */
void rota__output_destroy(rota_loop *loop, struct stream *stream);

static inline size_t output_queued(const struct stream *stream)
{
    return stream->output ? stream->output->wire.size + stream->output->plain.size : 0;
}

static inline bool output_is_blocked(const struct stream *stream)
{
    return stream->output && operation_is_wanted(&stream->output->writable);
}

#endif
