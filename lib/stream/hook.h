/* How other parts of the library attach to a stream: hooks follow its events or take its input, and
 * throttles meter its bytes. */
#ifndef ROTA_STREAM_HOOK_H
#define ROTA_STREAM_HOOK_H

#include "stream/state.h"

/* Input, lent to a reader for one call. */
struct offer {
    const char *data; /* NULL if it was spliced; see `splice_limit` */
    size_t size;
    /* How much of it the reader has searched in vain. The reader may raise this, and the stream
     * remembers it for just as long as it keeps those bytes. */
    size_t searched;
};

struct stream_hook {
    const struct stream_hook_calls *calls;
    struct fifo_node node;
};

/* Any function may be NULL. They run where the program's callbacks do, after those, and a drain
 * follows. A hook may detach itself from any of them. */
struct stream_hook_calls {
    /* A hook with these two is the stream's one reader, in place of on_data and on_end. `data`
     * returns how much it has consumed. What is left at the end stays kept. */
    size_t (*data)(rota_loop *loop, struct stream_hook *hook, struct offer *offer);
    void (*end)(rota_loop *loop, struct stream_hook *hook);
    /* The reader's input does not become this stream's output, so it need not wait for that. */
    bool ignores_backpressure;
    bool pulls; /* it asks for each message by rota__stream_pull() */
    /* How many bytes `data` could be offered just now in the loop's kernel pipe (splice.h), or 0.
     * It must not run the program's code for those, and what it leaves of them is lost. */
    size_t (*splice_limit)(rota_loop *loop, struct stream_hook *hook);

    /* These four may not detach other hooks. */
    void (*opened)(rota_loop *loop, struct stream_hook *hook);
    void (*drained)(rota_loop *loop, struct stream_hook *hook);
    void (*output_failed)(rota_loop *loop, struct stream_hook *hook);
    void (*slice_begun)(rota_loop *loop, struct stream_hook *hook); /* see rotation.h */
    /* The stream is about to be freed, and has already let go of the hook. */
    void (*closed)(rota_loop *loop, struct stream_hook *hook, int status);

    /* The stream is not receiving, its input has ended, or it has just closed and still has its
     * descriptor. Unlike the others, this runs anywhere and no drain follows, so it may only take
     * note. It may be repeated. */
    void (*input_stopped)(rota_loop *loop, struct stream_hook *hook);
};

/* Meters one direction of a stream, at the socket. */
struct stream_throttle {
    /* How many bytes may move now. After 0, the stream waits until the throttle calls
     * rota__stream_receive_now() or rota__stream_send_now(). */
    size_t (*allowance)(rota_loop *loop, struct stream_throttle *throttle);
    /* This may be more than was allowed: a handshake does not wait. */
    void (*moved)(struct stream_throttle *throttle, size_t size);
};

/* -EBUSY for a second reader. */
int rota__stream_add_hook(rota_loop *loop, struct stream *stream, struct stream_hook *hook);
void rota__stream_remove_hook(rota_loop *loop, struct stream *stream, struct stream_hook *hook);
/* The first attached hook with these calls, or NULL. */
struct stream_hook *rota__stream_find_hook(const struct stream *stream,
                                           const struct stream_hook_calls *calls);
/* Replaces the throttle of a stream that has a hook. NULL removes it. */
void rota__stream_set_throttle(rota_loop *loop, struct stream *stream, enum direction direction,
                               struct stream_throttle *throttle);

/* NULL if there is none. */
static inline struct stream_throttle *stream_throttle(const struct stream *stream,
                                                      enum direction direction)
{
    return UNLIKELY(stream->extras) ? stream->extras->throttles[direction] : NULL;
}

static inline void hooks_note_input_stopped(rota_loop *loop, const struct stream *stream)
{
    if (LIKELY(!stream->extras))
        return;
    LIST_FOR_EACH (&stream->extras->hooks, struct stream_hook, node, hook) {
        if (hook->calls->input_stopped)
            hook->calls->input_stopped(loop, hook);
    }
}

#endif
