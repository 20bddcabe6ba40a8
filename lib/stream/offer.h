/* Offering input, and then its end, to the program's callbacks or to the stream's reader. */
#ifndef ROTA_STREAM_OFFER_H
#define ROTA_STREAM_OFFER_H

#include "stream/kept.h"
#include "stream/rotation.h"

/* Offers bytes that are only lent, and keeps what is left of them. */
void rota__stream_deliver(rota_loop *loop, struct stream *stream, const char *data, size_t size);
/* The same, for bytes that have been received at the end of what is kept. */
void rota__stream_deliver_gathered(rota_loop *loop, struct stream *stream);
/* The same, for bytes in the loop's kernel pipe. Nothing is kept, and the reader takes them now. */
void rota__stream_deliver_spliced(rota_loop *loop, struct stream *stream, size_t size);
/* Nothing more will be delivered; `error` is 0 at a clean end. */
void rota__stream_end_input(rota_loop *loop, struct stream *stream, int error);
/* Does the work of DUE_OFFER and DUE_END, as far as input is not held back. */
void rota__stream_offer(rota_loop *loop, struct stream *stream);
/* For a reader that wants one message: offers it what is kept, or the end, from within this call if
 * that is allowed, and else later. No drain follows. */
void rota__stream_pull(rota_loop *loop, struct stream *stream);

/* Whether rota__stream_pull() would do no more than offer the kept bytes and count a step. If the
 * reader then takes only some of them, it may do that itself, and call stream_note_pull(). */
static inline bool stream_pull_is_plain(const rota_loop *loop, const struct stream *stream)
{
    return stream->kept && stream->holds == HOLD_READER && !stream->due && !stream->offering &&
           stream->input_state == INPUT_FLOWING && stream->output_state != OUTPUT_FAILED &&
           loop->pace.countdown > 1 && !stream_must_give_way(loop, stream);
}

static inline void stream_note_pull(rota_loop *loop, struct stream *stream, size_t size)
{
    loop->pace.countdown--;
    loop->pace.has_stepped = true;
    loop->pace.step_size = size;
    kept_skip(stream->kept, size);
}

#endif
