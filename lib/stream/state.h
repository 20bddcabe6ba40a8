/* What a stream is: four state machines, the reasons to hold its input back, and the news that is
 * due. docs/architecture.md has them as a table. */
#ifndef ROTA_STREAM_STATE_H
#define ROTA_STREAM_STATE_H

#include "base/list.h"
#include "core/operation.h"
#include "stream/config.h"

/* Each machine only moves forward, through its rota__stream_set_*() function, and may skip states.
 */

enum stream_life {
    LIFE_OPENING,   /* on_open has yet to run */
    LIFE_OPEN,      /* from the next state on, the program's handle is stale */
    LIFE_DETACHING, /* it sends what is queued, and then gives its descriptor back */
    LIFE_CLOSING,   /* it sends what is queued, ends output and waits for the peer to finish */
    LIFE_ABORTING,  /* it has failed, but lets the peer have what is queued first */
    LIFE_CLOSED,    /* it only awaits the close phase */
};

enum stream_transport {
    TRANSPORT_CONNECTING,  /* its descriptor, if it has one, is only lent to it */
    TRANSPORT_PLAIN,       /* bytes pass as they are */
    TRANSPORT_HANDSHAKING, /* every byte of input is the filter's, those that are kept included */
    TRANSPORT_FILTERED,    /* bytes pass through the filter */
};

enum stream_input {
    INPUT_FLOWING,
    INPUT_ENDED, /* nothing more will be added to what is kept */
    INPUT_TOLD,  /* the end has been reported */
};

enum stream_output {
    OUTPUT_OPEN,
    OUTPUT_ENDING, /* no more writes are taken */
    OUTPUT_SEALED, /* and the filter's closing message has been queued */
    OUTPUT_ENDED,  /* the kernel has it all, and the end */
    OUTPUT_FAILED, /* a send failed; input goes on */
};

/* Reasons to hold input back. */
enum {
    HOLD_OPENING = 1,      /* until on_open has run, and again from when a filter is added */
    HOLD_PAUSED = 2,       /* by the program */
    HOLD_READER = 4,       /* its reader cannot take more just now */
    HOLD_BACKPRESSURE = 8, /* see rota__stream_update_backpressure() */
    HOLD_THROTTLED = 16,   /* by a rate limit */
    HOLD_ROTATION = 32,    /* it waits for a slice; see rotation.h */
    HOLD_DISMISSAL = 64,   /* earlier input is to be offered before a shutdown is told */
};

/* These stop receiving only: what is kept is still offered. */
enum { RECEIVING_HOLDS = HOLD_THROTTLED | HOLD_DISMISSAL };

/* Work for the pending phase. */
enum {
    DUE_HANDSHAKE = 1, /* start the filter */
    DUE_OPEN = 2,      /* run on_open */
    DUE_OFFER = 4,     /* offer what is kept */
    DUE_END = 8,       /* report the end of input, once that is not held back */
};

/* All that an idle stream costs. */
struct stream {
    struct handle handle;
    uint8_t life;
    uint8_t transport;
    uint8_t input_state;
    uint8_t output_state;
    uint8_t holds;
    unsigned due : 4;
    bool socket_ended : 1;  /* a filter's input can end before the socket's does */
    bool offering : 1;      /* a callback has input in hand, so what is kept must not move */
    bool spares_socket : 1; /* others share it, so only the descriptor is closed */
    bool dismissed : 1;     /* its listener and its group may both shut down */
    int16_t status;         /* for on_close; before that, the error that input ended with */
    struct stream_config *config;
    void *arg;
    struct kept_input *kept;      /* while it has unconsumed bytes */
    struct output *output;        /* while it has something to send */
    struct stream_extras *extras; /* once it needs any */
    struct operation receive;     /* whose fd is the one to read and write, or -1 */
};

enum direction { READING, WRITING, DIRECTIONS };

struct stream_extras {
    struct fifo hooks;
    struct stream_hook *reader; /* the one of those that takes the input */
    struct stream_throttle *throttles[DIRECTIONS];
    struct stream_deadlines *deadlines;
    struct fd_queue *received_fds;
    void *filter_session;
    rota_detach_fn *on_detach;
    void *detach_arg;
    int64_t read_arrived;  /* by when the input of the latest awaited read had */
    int adopted_fd;        /* the program's descriptor, if the stream has reopened that; else -1 */
    int16_t socket_status; /* how the socket ended, if input is still ahead of that news */
    /* The low bits of the part of a turn in which awaited writes were last timed, and of the
     * microsecond at which they first were in that part. */
    uint16_t producing_turn;
    uint16_t producing_since;
    uint32_t unread;            /* of the bytes that the socket held when dismiss.c counted them */
    unsigned bulk_credit : 4;   /* see bulk.h */
    unsigned message_shift : 5; /* log2 of the size of the messages that it gathers; else 0 */
    bool has_forecast : 1;      /* its kept input is in a block that was made for such a message */
    bool awaits_answer : 1;  /* its handshake has sent something since it last joined a rotation */
    bool writer_waits : 1;   /* an awaited write is in a rotation */
    bool is_awaited : 1;     /* an async function uses it, and may read at any time */
    bool reader_is_idle : 1; /* no awaited read is waiting, so the read deadline stands still */
    bool has_been_read : 1;  /* by an awaited read */
    bool end_was_read : 1;   /* likewise */
    bool output_is_partial : 1; /* a pipe feeds it, and has yet to pass on a clean end */
    bool async_started : 1;     /* on_open_async */
    bool is_unannounced : 1; /* it was accepted, and the program hears of it after its handshake */
    bool owes_dismissal : 1; /* its server has shut down */
};

_Static_assert(sizeof(struct stream_extras) <= SMALLEST_CAPACITY, "extras fit the smallest block");

enum rotation { ROTATION_SHALLOW, ROTATION_DEEP, ROTATION_ANSWERS, ROTATION_HANDSHAKES, ROTATIONS };

/* What the streams of a loop share. */
struct stream_part {
    struct fifo dirty;      /* outputs that are to be sent at the next flush */
    struct fifo sent_early; /* more of those, which have had a send since the last */
    struct fifo rotations[ROTATIONS];
    int64_t deep_lead;    /* how much more time than the shallow one that rotation has had lately */
    size_t waiting;       /* in all the rotations */
    int64_t fair_share;   /* the time that a stream would have had by now, had it always waited */
    size_t largest_input; /* that any has received lately */
    uint64_t slice_edges; /* counts the beginnings and ends of slices */
    struct config_cache configs;
    size_t buffered;         /* the bytes that count against the loop's budget */
    size_t safe_total;       /* up to this, the budget need not be worked out */
    size_t forecast;         /* the capacity of the blocks that were made for messages to come */
    size_t largest_limit;    /* that any stream has been given */
    bool dismisses_all;      /* the loop is a group's, and is shutting down */
    uint64_t machine_memory; /* 0 until it is needed */
};

extern HIDDEN struct kind rota__stream_kind;

/* Leaving LIFE_OPEN closes the handle. */
void rota__stream_set_life(rota_loop *loop, struct stream *stream, enum stream_life life);
void rota__stream_set_transport(struct stream *stream, enum stream_transport transport);
void rota__stream_set_input(struct stream *stream, enum stream_input state);
void rota__stream_set_output(struct stream *stream, enum stream_output state);

/* Closes it at once. With a `status` of 0, on_close gets the error that either direction has met,
 * if any. This is safe anywhere, for any stream, and does nothing the second time. */
void rota__stream_close_now(rota_loop *loop, struct stream *stream, int status);
/* NULL when out of memory. */
struct stream_extras *rota__stream_extras(rota_loop *loop, struct stream *stream);

static inline struct stream_part *stream_part_of(const rota_loop *loop)
{
    return part_state(loop, &rota__stream_kind);
}

static inline struct stream *stream_find(rota_stream handle)
{
    return handle_find(handle.loop, &rota__stream_kind, handle.id);
}

/* Finds a stream whose handle is stale too, until it is freed. */
static inline struct stream *stream_find_any(rota_stream handle)
{
    return (struct stream *)handle_find_any(handle.loop, &rota__stream_kind, handle.id);
}

static inline rota_stream stream_handle(rota_loop *loop, const struct stream *stream)
{
    return (rota_stream){loop, handle_id(&stream->handle)};
}

/* Whether the program can still use it. */
static inline bool stream_is_live(const struct stream *stream)
{
    return stream->life <= LIFE_OPEN;
}

/* Whether the program's bytes can pass. */
static inline bool stream_is_established(const struct stream *stream)
{
    return stream->transport == TRANSPORT_PLAIN || stream->transport == TRANSPORT_FILTERED;
}

static inline bool stream_has_filter(const struct stream *stream)
{
    return stream->config->options.filter != NULL;
}

static inline bool stream_is_accepted(const struct stream *stream)
{
    return stream->config->origin.calls != NULL;
}

static inline bool stream_is_socket(const struct stream *stream)
{
    return !(stream->receive.flags & OPERATION_ANY_DESCRIPTOR);
}

/* The descriptor that the program knows, or -1. */
static inline int stream_public_fd(const struct stream *stream)
{
    bool reopened = stream->extras && stream->extras->adopted_fd >= 0;
    return reopened ? stream->extras->adopted_fd : stream->receive.fd;
}

static inline struct stream_hook *stream_reader(const struct stream *stream)
{
    return UNLIKELY(stream->extras) ? stream->extras->reader : NULL;
}

static inline bool stream_has_consumer(const struct stream *stream)
{
    const rota_stream_options *options = &stream->config->options;
    return options->on_data || options->on_end || stream_reader(stream);
}

/* Whether the end of input has been reported, and nobody is left to hear of it again. */
static inline bool stream_input_is_finished(const struct stream *stream)
{
    return stream->input_state == INPUT_TOLD && !(stream->due & DUE_END) && !stream_reader(stream);
}

/* Whether input, or its end, may be offered now. */
static inline bool stream_may_offer(const struct stream *stream)
{
    return stream->life == LIFE_OPEN && !(stream->holds & ~RECEIVING_HOLDS) &&
           stream_has_consumer(stream);
}

/* Clears one of the DUE_ bits, and returns whether it was set. */
static inline bool stream_take_due(struct stream *stream, unsigned work)
{
    if (LIKELY(!(stream->due & work)))
        return false;
    stream->due &= ~work & 0xf;
    return true;
}

#endif
