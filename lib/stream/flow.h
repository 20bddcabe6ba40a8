/* Flow control: when a stream receives, and when it holds its input back. */
#ifndef ROTA_STREAM_FLOW_H
#define ROTA_STREAM_FLOW_H

#include "stream/state.h"

/* Starts or stops receiving, as the state now asks. */
void rota__stream_update_receiving(rota_loop *loop, struct stream *stream);
/* Something has changed that may let input through: offers it in the pending phase. */
void rota__stream_offer_soon(rota_loop *loop, struct stream *stream);
/* Sets or clears one of the HOLD_ reasons. */
void rota__stream_hold_input(rota_loop *loop, struct stream *stream, unsigned reason, bool hold);
/* An accepted stream's input is held from a write that returns 1 until the drain. Receiving is left
 * to stop when the socket proves full or more input comes, since the drain is usually sooner. */
void rota__stream_update_backpressure(rota_loop *loop, struct stream *stream);

/* If input has ended, whoever consumes it next is to hear of that too. */
static inline void stream_repeat_end(struct stream *stream)
{
    if (stream->input_state != INPUT_FLOWING)
        stream->due |= DUE_END;
}

#endif
