/* Input that has been received and not consumed. */
#ifndef ROTA_STREAM_KEPT_H
#define ROTA_STREAM_KEPT_H

#include "core/pace.h"
#include "stream/state.h"

#include <sys/uio.h>

/* It exists only while it has bytes. */
struct kept_input {
    size_t start;
    size_t end;
    size_t searched; /* from `start`; see struct offer */
    size_t charged;  /* to the loop's budget */
    int64_t arrived; /* by when the input that is next to be offered had come */
    char bytes[];
};

/* These two return 0 or -ENOMEM. The loop's budget may close the stream. */
int rota__kept_append(rota_loop *loop, struct stream *stream, const char *data, size_t size);
int rota__kept_prepend(rota_loop *loop, struct stream *stream, const char *data, size_t size);
/* Lends the room after the kept bytes, in a block for at least `expected`; its base is NULL when
 * no such block can be had. Unless it is, the next call must be the one that says how much was
 * filled. */
struct iovec rota__kept_lend_room(rota_loop *loop, struct stream *stream, size_t expected);
/* The loop's budget may close the stream. */
void rota__kept_return_room(rota_loop *loop, struct stream *stream, size_t size);
/* Drops bytes from the front. */
void rota__kept_consume(rota_loop *loop, struct stream *stream, size_t size);
/* Leaves the stream with none. The caller frees the result, which may be NULL, with loop_free(). */
struct kept_input *rota__kept_take(rota_loop *loop, struct stream *stream);
/* For a reader that is being offered the kept bytes, and consumes the first `size`. It gets the
 * block itself, with those bytes at its front and one to spare after them. The result is NULL,
 * and nothing has changed, where that would pin too much memory or save too little. */
struct kept_input *rota__kept_take_front(rota_loop *loop, struct stream *stream, size_t size);

static inline struct span kept_bytes(const struct kept_input *kept)
{
    return kept ? (struct span){NULL, kept->bytes + kept->start, kept->end - kept->start}
                : (struct span){NULL, "", 0};
}

enum {
    /* A block that has held this much is given up once less than an eighth of that is left. */
    WORTH_SHRINKING = 64 * 1024,
    /* Less than this is not taken for the start of a large message, and keeps no large block. */
    START_OF_MESSAGE = 32 * 1024,
};

/* Whether the block stays where it is after that many bytes have been consumed. */
static inline bool kept_stays_after(const struct kept_input *kept, size_t size)
{
    size_t left = kept->end - kept->start - size;
    if (left < START_OF_MESSAGE && (left == 0 || block_capacity(kept) / 4 >= WORTH_SHRINKING))
        return false;
    return kept->end < WORTH_SHRINKING || left >= kept->end / 8;
}

static inline void kept_skip(struct kept_input *kept, size_t size)
{
    kept->start += size;
    kept->searched -= SMALLER(size, kept->searched);
}

/* By when the input that is being offered had arrived. */
static inline int64_t offered_since(const rota_loop *loop, const struct stream *stream)
{
    return stream->kept ? stream->kept->arrived : loop->pace.input_since;
}

/* Whether unconsumed input is of use to anyone: the program, a filter's handshake, or whoever
 * the descriptor goes to. */
static inline bool stream_keeps_input(const struct stream *stream)
{
    return stream_is_live(stream) || stream->transport == TRANSPORT_HANDSHAKING ||
           (stream->extras && stream->extras->on_detach);
}

/* The reader is now looking for something else, or is another one. */
static inline void kept_forget_search(struct stream *stream)
{
    if (stream->kept)
        stream->kept->searched = 0;
}

#endif
