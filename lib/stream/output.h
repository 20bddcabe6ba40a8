/* What a stream has yet to send. write.c adds to it, and send.c takes from it. */
#ifndef ROTA_STREAM_OUTPUT_H
#define ROTA_STREAM_OUTPUT_H

#include "stream/segments.h"
#include "stream/state.h"

/* It exists only while there is something to send, to wait for, to release or to report. */
struct output {
    struct segments wire;  /* for the socket */
    struct segments plain; /* for the filter, which adds to `wire` */
    struct segments sent;  /* whose release callbacks are due */
    size_t oversize;       /* what is left of a write that was let past the output limit */
    size_t dropped;        /* bytes that were written, will not be sent, and are in no queue */
    size_t charged;        /* to the loop's budget */
    int error;             /* why it is OUTPUT_FAILED */
    bool owes_error;       /* the hooks have yet to hear of that */
    bool owes_drain;       /* a write has returned 1 */
    bool awaits_filter;    /* which takes nothing until it has had more input */
    bool awaits_retry;     /* the kernel is out of room, and will not say when it has some */
    bool awaits_tokens;    /* its throttle has allowed nothing since its last send */
    uint8_t passed_fds;    /* queued since it was last empty, up to MOST_PASSED_FDS */
    bool dirty;            /* it is in the list for the next flush, which holds the stream */
    struct fifo_node dirty_node;
    struct stream *stream;
    struct send_operation send;
    struct operation writable; /* runs while the socket is full */
};

/* The stream's output, made if need be and listed for the next flush; NULL when out of memory. */
struct output *rota__output_prepare(rota_loop *loop, struct stream *stream);
/* If the stream has output, the next flush tries to send it. */
void rota__output_schedule(rota_loop *loop, struct stream *stream);
/* Frees the output if nothing needs it, and counts it in the loop's budget if something does. */
void rota__output_tidy(rota_loop *loop, struct stream *stream);
/* Gives up on all that is queued, and runs its release callbacks with `status`. */
void rota__output_drop(rota_loop *loop, struct stream *stream, int status);

static inline size_t output_queued(const struct stream *stream)
{
    return stream->output ? stream->output->wire.size + stream->output->plain.size : 0;
}

/* What on_close reports. */
static inline size_t output_unsent(const struct stream *stream)
{
    return stream->output ? output_queued(stream) + stream->output->dropped : 0;
}

static inline int output_error(const struct stream *stream)
{
    return stream->output ? stream->output->error : 0;
}

/* Whether an end of output has been asked for, and has yet to reach the kernel. */
static inline bool output_is_ending(const struct stream *stream)
{
    return stream->output_state == OUTPUT_ENDING || stream->output_state == OUTPUT_SEALED;
}

/* Whether it is waiting for the peer to make room. */
static inline bool output_is_blocked(const struct stream *stream)
{
    const struct output *output = stream->output;
    return output && (operation_is_wanted(&output->writable) || output->awaits_retry);
}

/* Whether the filter needs input to get on, whatever the program has asked for. */
static inline bool stream_awaits_filter(const struct stream *stream)
{
    return stream->transport == TRANSPORT_HANDSHAKING ||
           (stream->output && stream->output->awaits_filter);
}

#endif
