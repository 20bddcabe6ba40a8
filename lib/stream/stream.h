/* Streams, as their own files and the rest of io/ see them. */
#ifndef ROTA_STREAM_STREAM_H
#define ROTA_STREAM_STREAM_H

#include "core/operation.h"

enum stream_state {
    STREAM_ACCEPTED = 1 << 0,
    STREAM_WAS_BLOCKING = 1 << 1, /* its descriptor was, when adopted */
    STREAM_FILTERED = 1 << 2,

    STREAM_CONNECTING = 1 << 3,  /* its descriptor, if it has one, is only lent to it */
    STREAM_HANDSHAKING = 1 << 4, /* its filter is not ready */

    /* News for the pending phase. */
    STREAM_FILTER_DUE = 1 << 5,
    STREAM_OPEN_DUE = 1 << 6,
    STREAM_OFFER_DUE = 1 << 7,

    /* Reasons to hold input back. */
    STREAM_PAUSED = 1 << 8,     /* by the program */
    STREAM_HELD = 1 << 9,       /* by its reader */
    STREAM_PRESSED = 1 << 10,   /* a write has returned 1, and on_drain is to come */
    STREAM_THROTTLED = 1 << 11, /* by a rate limit: what it has read is still offered */

    STREAM_SOCKET_ENDED = 1 << 12, /* nothing more will be received */
    STREAM_INPUT_ENDED = 1 << 13,  /* nothing more will be added to what is kept */
    STREAM_END_TOLD = 1 << 14,
    STREAM_INPUT_DONE = 1 << 15,  /* and nobody wants more of it */
    STREAM_SHUTTING = 1 << 16,    /* no more writes are taken */
    STREAM_FILTER_SHUT = 1 << 17, /* the filter has said its last */
    STREAM_OUTPUT_DONE = 1 << 18,
    STREAM_CLOSING = 1 << 19, /* gracefully; this holds the handle */
    STREAM_DEAD = 1 << 20,    /* it only awaits the close phase */

    STREAM_METERED_IN = 1 << 21, /* under a rate limit */
    STREAM_METERED_OUT = 1 << 22,

    STREAM_DISMISSED = 1 << 23, /* its listener and its group may both shut down */

    STREAM_SERVED = 1 << 24, /* on_open_async has been started */

    STREAM_OPENING = STREAM_CONNECTING | STREAM_HANDSHAKING,
};

/* Whom to tell when a stream is gone. */
struct stream_origin {
    void (*gone)(rota_loop *loop, uint64_t id);
    uint64_t id;
};

/* Options with their defaults filled in, shared by the streams that have the same. */
struct stream_config {
    rota_stream_options options; /* as they were given */
    size_t high_water;           /* these have their defaults filled in */
    size_t output_limit;
    size_t input_limit;
    rota_duration connect_timeout, write_timeout, linger_timeout, idle_timeout;
    struct stream_origin origin;
    size_t references;
};

/* All that an idle stream costs. */
struct stream {
    struct handle handle;
    uint32_t state;
    int status; /* for on_close; before that, the error that input ended with */
    struct stream_config *config;
    void *arg;
    struct input *input;          /* while it keeps unconsumed bytes */
    struct output *output;        /* while it has something to send */
    struct stream_extras *extras; /* once it needs any */
    struct operation receive;     /* whose fd is the stream's, or -1 */
};

/* How another part of the library follows a stream. Any function may be NULL. They run where the
 * program's callbacks do, after those, and a drain follows. */
struct stream_hook {
    const struct stream_hook_calls *calls;
    struct stream_hook *next;
};

struct stream_hook_calls {
    /* A hook with these two is the stream's one reader, in place of on_data and on_end. Input that
     * `end` leaves stays kept; it returns whether the reader has finished with the stream. */
    size_t (*data)(rota_loop *loop, struct stream_hook *hook, const char *data, size_t size);
    bool (*end)(rota_loop *loop, struct stream_hook *hook);

    void (*opened)(rota_loop *loop, struct stream_hook *hook);
    void (*drained)(rota_loop *loop, struct stream_hook *hook);
    /* The stream is about to be freed, and has already let go of the hook. */
    void (*closed)(rota_loop *loop, struct stream_hook *hook, int status);
};

struct stream_extras {
    struct stream_hook *hooks;
    struct stream_hook *reader;
    void *filter_session;
    struct stream_rate *rate;
    struct fd_queue *received_fds;

    rota_timer alarm;
    int64_t open_deadline;
    int64_t last_traffic;  /* kept only with an idle timeout */
    int64_t last_progress; /* of output that is waiting on the peer */
    size_t last_unsent;    /* by the kernel's count; SIZE_MAX after a send */
};

struct stream_part {
    struct output *first_dirty;
    struct output **end_of_dirty;
    struct stream_config *recent_configs[4];
    unsigned next_config;
};

extern HIDDEN struct kind rota__stream_kind;

/* config.c */

/* Checks the options, which may be NULL, and stores a reference. */
int rota__stream_config(rota_loop *loop, const rota_stream_options *options,
                        struct stream_origin origin, struct stream_config **config);
void rota__stream_config_release(rota_loop *loop, struct stream_config *config);

/* stream.c */

/* A stream that is CONNECTING, with no descriptor. `host` is the name by which a filter should know
 * the peer, or NULL. Until it opens or has been handed out, it can be discarded. */
int rota__stream_new(rota_loop *loop, struct stream_config *config, uint32_t state,
                     const char *host, void *arg, struct stream **stream);
void rota__stream_discard(rota_loop *loop, struct stream *stream);
/* Gives it its connected descriptor. The news waits for the pending phase or rota__stream_tell().
 */
void rota__stream_open(rota_loop *loop, struct stream *stream, int fd);
/* Runs the callbacks that are due. */
void rota__stream_tell(rota_loop *loop, struct stream *stream);
void rota__stream_close(rota_loop *loop, struct stream *stream);
/* Closes it at once. The first status stands. */
void rota__stream_fail(rota_loop *loop, struct stream *stream, int status);
/* Closes it if both directions have finished. */
void rota__stream_check_done(rota_loop *loop, struct stream *stream);
/* NULL when out of memory. */
struct stream_extras *rota__stream_extras(rota_loop *loop, struct stream *stream);
/* -EBUSY for a second reader. A hook may detach itself from its own call. */
int rota__stream_attach(rota_loop *loop, struct stream *stream, struct stream_hook *hook);
void rota__stream_detach(rota_loop *loop, struct stream *stream, struct stream_hook *hook);
/* The first attached hook with these calls, or NULL. */
struct stream_hook *rota__stream_hook(const struct stream *stream,
                                      const struct stream_hook_calls *calls);

/* input.c */

void rota__stream_received(rota_loop *loop, const struct completion *completion);
/* Acts on the result of a receive. */
void rota__stream_take_input(rota_loop *loop, struct stream *stream,
                             const struct completion *completion);
/* Offers bytes that are only lent, and keeps what is left of them. */
void rota__stream_deliver(rota_loop *loop, struct stream *stream, const char *data, size_t size);
/* Nothing more will be delivered; `error` is 0 at a clean end. */
void rota__stream_end_input(rota_loop *loop, struct stream *stream, int error);
/* Offers what is kept if that is due, and then the end of input if that has come. */
void rota__stream_offer(rota_loop *loop, struct stream *stream);
/* Starts or stops receiving, as the state now asks. */
void rota__stream_update_reading(rota_loop *loop, struct stream *stream);
/* Something has changed that may let input through: offers it in the pending phase. */
void rota__stream_offer_soon(rota_loop *loop, struct stream *stream);
/* Sets or clears one of the reasons to hold input back. */
void rota__stream_hold_input(rota_loop *loop, struct stream *stream, uint32_t reason, bool hold);
/* Drops bytes from the front of stream_kept(). Not from within a reader's `data`. */
void rota__stream_consume(rota_loop *loop, struct stream *stream, size_t size);

struct input {
    size_t start;
    size_t end;
    char bytes[];
};

static inline struct span stream_kept(const struct stream *stream)
{
    const struct input *input = stream->input;
    return input ? (struct span){NULL, input->bytes + input->start, input->end - input->start}
                 : (struct span){NULL, "", 0};
}

/* write.c */

/* As rota_stream_write(). */
int rota__stream_write(rota_loop *loop, struct stream *stream, const char *data, size_t size);
void rota__stream_shutdown(rota_loop *loop, struct stream *stream);

/* deadline.c */

/* Starts whichever deadlines the state now calls for. Fails the stream if it cannot. */
void rota__stream_watch_deadlines(rota_loop *loop, struct stream *stream);
/* The same, for a stream that has just begun to wait for its peer to read or to close. */
void rota__stream_await_peer(rota_loop *loop, struct stream *stream);
/* The same, with a limit from now on connecting or on a handshake. */
void rota__stream_await_open(rota_loop *loop, struct stream *stream, int64_t timeout);

static inline void stream_note_traffic(rota_loop *loop, struct stream *stream)
{
    if (UNLIKELY(stream->extras) && stream->config->options.idle_timeout.ns != NEVER)
        stream->extras->last_traffic = loop_now(loop);
}

/* describe.c */

void rota__stream_describe(struct handle *handle, struct listing *listing);
void rota__stream_tally(rota_loop *loop, void *state, rota_stats *stats);

/* dismiss.c. Both act on the streams that were accepted from `origin`, or from any if it is NULL.
 */

/* Runs on_server_shutdown. */
void rota__streams_dismiss(rota_loop *loop, const struct stream_origin *origin);
void rota__streams_time_out(rota_loop *loop, const struct stream_origin *origin);

/* serve.c */

/* Starts on_open_async. */
void rota__stream_serve(rota_loop *loop, struct stream *stream);

/* fds.c */

/* Takes the descriptors that came with received bytes. */
int rota__stream_keep_fds(rota_loop *loop, struct stream *stream, const int *fds, size_t count);
void rota__stream_drop_fds(rota_loop *loop, struct stream *stream);

static inline struct stream *stream_find(rota_stream handle)
{
    return handle_find(handle.loop, &rota__stream_kind, handle.id);
}

static inline rota_stream stream_handle(rota_loop *loop, const struct stream *stream)
{
    return (rota_stream){loop, handle_id(&stream->handle)};
}

static inline bool stream_is_closed(const struct stream *stream)
{
    return handle_is_closed(&stream->handle);
}

static inline bool stream_is_socket(const struct stream *stream)
{
    return !(stream->receive.flags & OPERATION_ANY_DESCRIPTOR);
}

#endif
