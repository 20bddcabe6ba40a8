#include "stream/check.h"

#include "stream/deadline.h"
#include "stream/hook.h"
#include "stream/kept.h"
#include "stream/output.h"

static void check_life(const struct stream *stream)
{
    ASSERT(stream_is_live(stream) == !handle_is_closed(&stream->handle));
    ASSERT_IF(stream->life == LIFE_OPENING, stream->holds & HOLD_OPENING);
    ASSERT_IF(stream->life == LIFE_OPEN, stream->transport != TRANSPORT_CONNECTING);
    ASSERT_IF(stream->life == LIFE_DETACHING, stream->extras && stream->extras->on_detach);
    ASSERT_IF(stream->life == LIFE_CLOSING, stream->output_state != OUTPUT_OPEN);
    ASSERT_IF(stream->life == LIFE_ABORTING, stream->status < 0);
    ASSERT_IF(stream->life == LIFE_CLOSED, !operation_is_wanted(&stream->receive));
    ASSERT_IF(stream_is_live(stream) && stream->status, stream->input_state != INPUT_FLOWING);
}

static void check_transport(const struct stream *stream)
{
    bool has_session = stream->extras && stream->extras->filter_session;
    ASSERT(stream_has_filter(stream) == has_session);
    ASSERT_IF(stream->transport == TRANSPORT_PLAIN, !has_session);
    ASSERT_IF(stream->transport >= TRANSPORT_HANDSHAKING, has_session);
    ASSERT_IF(stream->transport == TRANSPORT_CONNECTING, !operation_is_active(&stream->receive));
    ASSERT_IF(stream->transport != TRANSPORT_CONNECTING, stream->receive.fd >= 0);
    ASSERT_IF(stream->due & DUE_HANDSHAKE, stream->transport == TRANSPORT_HANDSHAKING);
    /* Together, these keep plain bytes from passing for filtered ones. */
    ASSERT_IF(!stream_is_established(stream), !stream_may_offer(stream));
    ASSERT_IF(stream->transport == TRANSPORT_HANDSHAKING && stream->kept,
              stream->due & DUE_HANDSHAKE || stream->holds & HOLD_ROTATION ||
                  stream->life == LIFE_CLOSED);
}

static void check_input(const struct stream *stream)
{
    const struct kept_input *kept = stream->kept;
    ASSERT_IF(kept, kept->start < kept->end && kept->end <= block_capacity(kept) - sizeof *kept);
    ASSERT_IF(kept, kept->searched <= kept->end - kept->start);
    ASSERT_IF(kept && kept->searched, stream_reader(stream));
    ASSERT_IF(stream->due & DUE_END, stream->input_state != INPUT_FLOWING);
    ASSERT_IF(stream->input_state == INPUT_ENDED, stream->due & DUE_END);
    ASSERT_IF(stream->holds & HOLD_READER, stream_reader(stream));
    ASSERT_IF(stream->extras && stream->extras->bulk_credit && !stream->extras->message_shift,
              stream_reader(stream) && stream_reader(stream)->calls->splice_limit);
    ASSERT_IF(stream->extras && stream->extras->message_shift, stream->extras->bulk_credit);
    ASSERT_IF(stream->extras && stream->extras->has_forecast, stream->kept);
    ASSERT_IF(stream->holds & HOLD_THROTTLED, stream_throttle(stream, READING));
    ASSERT_IF(stream->holds & HOLD_BACKPRESSURE, stream->output && stream->output->owes_drain);
}

static void check_queue(const struct segments *queue)
{
    ASSERT_IF(!queue->first, queue->size == 0 && queue->room == 0 && queue->memory == 0);
    ASSERT_IF(queue->first, !queue->last->span.next && queue->last->kind != SEGMENT_TRANSIENT);
    ASSERT(queue->file_bytes <= queue->size);
}

static void check_output(const struct stream *stream)
{
    const struct output *output = stream->output;
    ASSERT((stream->output_state == OUTPUT_FAILED) == (output_error(stream) < 0));
    ASSERT_IF(output_is_ending(stream), output);
    ASSERT_IF(stream->output_state == OUTPUT_ENDED, output_queued(stream) == 0);
    if (!output)
        return;
    check_queue(&output->wire);
    check_queue(&output->plain);
    ASSERT(output->stream == stream && output->sent.size == 0);
    ASSERT_IF(output->plain.first, stream_has_filter(stream));
    ASSERT_IF(stream->output_state == OUTPUT_SEALED, !output->plain.first);
    ASSERT_IF(output->error, !output_is_blocked(stream));
    if (stream->life == LIFE_CLOSED || output->error)
        return;
    /* Something is always going to move queued output on, and a deadline covers any wait. */
    bool is_moving = output->dirty || operation_is_active(&output->send.base) ||
                     stream_throttle(stream, WRITING);
    bool is_waiting = output_is_blocked(stream) || stream_awaits_filter(stream);
    ASSERT_IF(output_queued(stream) > 0 || output_is_ending(stream),
              is_moving || is_waiting || stream->transport == TRANSPORT_CONNECTING);
    ASSERT_IF(output_is_blocked(stream), deadlines_of(stream));
}

void rota__stream_check(const struct stream *stream)
{
    check_life(stream);
    check_transport(stream);
    check_input(stream);
    check_output(stream);
}

void rota__streams_check(const rota_loop *loop)
{
    const struct part *streams = part_find(loop, &rota__stream_kind);
    if (!streams)
        return;
    size_t charged = 0;
    const struct stream *stream;
    SLAB_FOR_EACH (&streams->handles, index, stream) {
        rota__stream_check(stream);
        charged += stream->kept ? stream->kept->charged : 0;
        charged += stream->output ? stream->output->charged : 0;
    }
    ASSERT(charged == stream_part_of(loop)->buffered);
    ASSERT_IF(loop->buffer_limit, charged <= loop->buffer_limit);
    (void)charged;
}
