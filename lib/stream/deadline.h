/* A stream's deadlines. Traffic only moves a timestamp; the stream's one alarm rings at the
 * earliest moment that a deadline could pass, and is set again if none has. */
#ifndef ROTA_STREAM_DEADLINE_H
#define ROTA_STREAM_DEADLINE_H

#include "stream/state.h"

/* What a stream may be waiting for from its peer. */
enum stream_wait {
    WAIT_OPEN,    /* a connection, or a filter's handshake */
    WAIT_OUTPUT,  /* taking output, and in a close, finishing */
    WAIT_TRAFFIC, /* idle_timeout */
    WAIT_INPUT,   /* read_timeout */
    WAITS
};

struct stream_deadlines {
    rota_timer alarm;
    struct {
        int64_t since;
        int64_t stalled; /* the loop's count, then */
    } waits[WAITS];
    int64_t open_timeout;
    int64_t reader_idle_since;
    size_t undelivered;    /* by the kernel's count at the last look; SIZE_MAX after a send */
    uint8_t extended;      /* a bit for each wait that has been made longer for a stall */
    uint8_t late_receives; /* of a handshake's, since its deadline came */
    uint8_t excused_waits; /* of a handshake's, for a slice */
    bool is_stuck;         /* the peer of a shared socket that is closing takes no output */
};

/* These three close the stream if memory runs out. */

/* Starts whichever deadlines the state and the options now call for. */
void rota__deadlines_update(rota_loop *loop, struct stream *stream);
/* The same, for a stream that has just begun to wait for its peer to read or to finish. */
void rota__deadlines_await_peer(rota_loop *loop, struct stream *stream);
/* The same, with a limit from now on connecting or on a handshake. */
void rota__deadlines_await_open(rota_loop *loop, struct stream *stream, int64_t timeout);

/* A handshake's deadline stands still while it waits for a slice. This starts it again. */
void rota__deadlines_excuse_wait(rota_loop *loop, struct stream *stream, int64_t waited);

/* The rest are for a stream that has deadlines; the inline functions below check that. */
void rota__deadlines_note_sent(rota_loop *loop, struct stream *stream);
/* Input has come, or is no longer held back. */
void rota__deadlines_note_input(rota_loop *loop, struct stream *stream);
void rota__deadlines_note_reader(rota_loop *loop, struct stream *stream);
void rota__deadlines_free(rota_loop *loop, struct stream_deadlines *deadlines);

static inline int64_t linger_timeout(const struct stream *stream)
{
    int64_t given = stream->config->options.linger_timeout.ns;
    return given ? given : 5 * SECOND;
}

static inline struct stream_deadlines *deadlines_of(const struct stream *stream)
{
    return UNLIKELY(stream->extras) ? stream->extras->deadlines : NULL;
}

static inline void deadlines_start_wait(const rota_loop *loop, struct stream_deadlines *deadlines,
                                        enum stream_wait wait)
{
    deadlines->waits[wait].since = loop_now(loop);
    deadlines->waits[wait].stalled = loop->meter.stalled;
    deadlines->extended &= (uint8_t) ~(1U << wait);
}

/* Counts WAIT_TRAFFIC or WAIT_INPUT afresh. Without that option, the clock is not read. */
static inline void deadline_restart(rota_loop *loop, struct stream *stream, enum stream_wait wait)
{
    const rota_stream_options *options = &stream->config->options;
    struct stream_deadlines *deadlines = deadlines_of(stream);
    if (deadlines && (wait == WAIT_INPUT ? options->read_timeout : options->idle_timeout).ns)
        deadlines_start_wait(loop, deadlines, wait);
}

/* For a stream that has a hook. */
static inline void deadline_set_reader_idle(rota_loop *loop, struct stream *stream, bool idle)
{
    if (stream->config->options.read_timeout.ns && deadlines_of(stream))
        rota__deadlines_note_reader(loop, stream);
    stream->extras->reader_is_idle = idle;
}

#endif
