#include "stream/receive.h"

#include "base/options.h"
#include "stream/bulk.h"
#include "stream/check.h"
#include "stream/deadline.h"
#include "stream/dismiss.h"
#include "stream/ending.h"
#include "stream/fds.h"
#include "stream/filtering.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/kept.h"
#include "stream/notify.h"
#include "stream/offer.h"
#include "stream/output.h"
#include "stream/rotation.h"
#include "stream/send.h"

static void take_filter_result(rota_loop *loop, struct stream *stream, int error)
{
    if (!error)
        return;
    /* What the filter has just emitted may tell the peer why. */
    rota__stream_send_now(loop, stream);
    rota__stream_end_input(loop, stream, error);
}

static void filter_input(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    take_filter_result(loop, stream, rota__filtering_receive(stream, data, size));
}

static void pass_end_on(rota_loop *loop, struct stream *stream, int error)
{
    if (stream_has_filter(stream) && !error)
        filter_input(loop, stream, NULL, 0);
    else
        rota__stream_end_input(loop, stream, error);
    rota__stream_update_receiving(loop, stream);
    rota__stream_continue_ending(loop, stream);
}

void rota__stream_continue_handshake(rota_loop *loop, struct stream *stream)
{
    /* Bytes that followed the request for a filter are the filter's, never the program's. */
    struct kept_input *kept = rota__kept_take(loop, stream);
    if (stream_take_due(stream, DUE_HANDSHAKE))
        take_filter_result(loop, stream, rota__filtering_start(loop, stream));
    if (kept)
        filter_input(loop, stream, kept_bytes(kept).data, kept_bytes(kept).size);
    loop_free(loop, kept);
    if (stream->socket_ended)
        pass_end_on(loop, stream, stream->extras->socket_status);
}

static void shake_hands_soon(rota_loop *loop, struct stream *stream)
{
    if (!rota__stream_join_rotation(loop, stream))
        rota__stream_continue_handshake(loop, stream);
}

/* A server has nothing to do until it has heard from its client. */
void rota__stream_start_handshake(rota_loop *loop, struct stream *stream)
{
    if (!(stream->due & DUE_HANDSHAKE) || stream->life == LIFE_CLOSED)
        return;
    if (stream_is_accepted(stream) && !stream->kept && !(stream->holds & HOLD_ROTATION))
        rota__stream_continue_handshake(loop, stream);
    else
        shake_hands_soon(loop, stream);
}

static void keep_for_handshake(rota_loop *loop, struct stream *stream, const char *data,
                               size_t size)
{
    if (stream->life == LIFE_CLOSED)
        return;
    int error = rota__kept_append(loop, stream, data, size);
    if (error)
        rota__stream_close_now(loop, stream, error);
    else if (stream->holds & HOLD_ROTATION)
        rota__stream_update_receiving(loop, stream);
    else
        shake_hands_soon(loop, stream);
}

/* A socket reports a reset once, so if a splice, a poll or a send has had it, input seems to end
 * cleanly. A send's EPIPE means that the peer did end its output first. */
static int earlier_error(const struct stream *stream)
{
    if (stream->extras && stream->extras->socket_status)
        return stream->extras->socket_status;
    return stream_is_socket(stream) && output_error(stream) != -EPIPE ? output_error(stream) : 0;
}

static void take_end(rota_loop *loop, struct stream *stream, int error)
{
    if (!error)
        error = earlier_error(stream);
    stream->socket_ended = true;
    if (stream->transport == TRANSPORT_HANDSHAKING && stream->life != LIFE_CLOSED &&
        (stream->kept || stream->due & DUE_HANDSHAKE)) {
        ASSERT(stream->extras);
        stream->extras->socket_status = (int16_t)error;
        shake_hands_soon(loop, stream);
    } else {
        pass_end_on(loop, stream, error);
    }
}

static void take_bytes_with_extras(rota_loop *loop, struct stream *stream, const char *data,
                                   size_t size)
{
    bool is_exempt = stream->extras->unread > 0;
    dismissal_note_input(stream, size);
    deadline_restart(loop, stream, WAIT_TRAFFIC);
    if (deadlines_of(stream))
        rota__deadlines_note_input(loop, stream);
    struct stream_throttle *throttle = stream_throttle(stream, READING);
    if (throttle && stream->receive.type == OPERATION_POLL && !is_exempt)
        throttle->moved(throttle, size);
    if (stream->transport == TRANSPORT_HANDSHAKING)
        keep_for_handshake(loop, stream, data, size);
    else if (stream_has_filter(stream))
        filter_input(loop, stream, data, size);
    else if (data)
        rota__stream_deliver(loop, stream, data, size);
    else if (stream->kept)
        rota__stream_deliver_gathered(loop, stream);
    else
        rota__stream_deliver_spliced(loop, stream, size);
    /* A function that waits for its turn to write would leave this input to pile up. */
    if (stream->extras->writer_waits && stream->kept && budget_is_tight(loop))
        rota__stream_begin_slice(loop, stream);
    if (size < SMALLEST_BULK && stream->extras->bulk_credit)
        rota__bulk_update_credit(loop, stream, size);
}

/* Only a socket may be read without a poll: a terminal with nothing to say can return 0. */
static bool may_receive_in_slice(const struct stream *stream)
{
    return stream_is_socket(stream) && !stream->socket_ended && stream_may_offer(stream);
}

/* Large input is offered rather than kept, so a busy stream waits afterwards instead, and leaves
 * its next input with the kernel until its slice. That takes system calls and spoils the cache. For
 * input that takes no longer than copying it would, just a very long wait repays that. */
static NEVER_INLINE void wait_after_large_input(rota_loop *loop, struct stream *stream, size_t size)
{
    const struct pace *pace = &loop->pace;
    enum { LONG_ROTATION = 16 };
    struct stream_part *part = stream_part_of(loop);
    size_t waiting = part->waiting;
    part->largest_input = LARGER(size, part->largest_input - part->largest_input / 64);
    bool is_only_copied = pace->typical < (int64_t)part->largest_input / 4;
    bool is_crowded = is_only_copied ? waiting >= LONG_ROTATION || batch_length(pace) >= 4 * SLICE
                                     : waiting > 0 || batch_length(pace) >= SLICE;
    bool is_busy = stream_must_give_way(loop, stream) || pace->served == stream;
    if (is_crowded && is_busy && may_receive_in_slice(stream) &&
        rota__stream_join_rotation(loop, stream))
        rota__stream_update_receiving(loop, stream);
}

/* With no `data`, the bytes are where rota__bulk_take_input() has put them. */
static ALWAYS_INLINE void take_bytes(rota_loop *loop, struct stream *stream, const char *data,
                                     size_t size)
{
    stream_note_arrival(loop, stream);
    if (UNLIKELY(stream->extras))
        take_bytes_with_extras(loop, stream, data, size);
    else
        rota__stream_deliver(loop, stream, data, size);
    if (LIKELY(size < SMALLEST_BULK))
        return;
    rota__bulk_update_credit(loop, stream, size);
    if (size > MOST_KEPT_UNOFFERED)
        wait_after_large_input(loop, stream, size);
}

/* The backend must not be receiving for it. */
static void receive_directly(rota_loop *loop, struct stream *stream)
{
    size_t taken = stream->extras ? rota__bulk_take_input(loop, stream) : 0;
    if (taken) {
        take_bytes(loop, stream, NULL, taken);
        return;
    }
    struct stream_throttle *throttle = stream_throttle(stream, READING);
    size_t allowance = SIZE_MAX;
    /* A shutdown does not wait for tokens, so the input that it has counted is exempt. */
    if (throttle)
        allowance = OR_DEFAULT(stream->extras->unread, throttle->allowance(loop, throttle));
    if (allowance)
        rota__operation_receive_now(loop, &stream->receive, allowance);
    else
        rota__stream_hold_input(loop, stream, HOLD_THROTTLED, true);
}

/* For a stream that polls in place of receiving. */
static void receive_polled(rota_loop *loop, struct stream *stream)
{
    if (stream->receive.type == OPERATION_POLL && operation_is_wanted(&stream->receive))
        receive_directly(loop, stream);
}

void rota__stream_receive_in_slice(rota_loop *loop, struct stream *stream)
{
    if (!operation_is_active(&stream->receive) && !stream->holds && !stream->due &&
        may_receive_in_slice(stream))
        receive_directly(loop, stream);
}

void rota__stream_receive_now(rota_loop *loop, struct stream *stream)
{
    stream->holds &= (uint8_t)~HOLD_THROTTLED;
    rota__stream_update_receiving(loop, stream);
    receive_polled(loop, stream);
}

void rota__stream_received(rota_loop *loop, const struct completion *completion)
{
    struct stream *stream = CONTAINER_OF(completion->operation, struct stream, receive);
    int result = completion->result;
    if (UNLIKELY(completion->fd_count)) {
        int error = rota__stream_keep_fds(loop, stream, completion->fds, completion->fd_count);
        result = error ? error : result;
    }
    if (UNLIKELY(completion->socket_error) && stream->extras)
        stream->extras->socket_status = (int16_t)-completion->socket_error;
    if (LIKELY(result > 0 && completion->data))
        take_bytes(loop, stream, completion->data, (size_t)result);
    else if (result > 0)
        receive_polled(loop, stream); /* a poll has found it readable */
    else if (result != -ECANCELED)
        take_end(loop, stream, result);

    if (UNLIKELY(completion->last)) {
        rota__stream_update_receiving(loop, stream); /* it may want to receive in another way */
        if (stream->life == LIFE_DETACHING || output_error(stream))
            rota__stream_continue_ending(loop, stream);
    }
    stream_check(stream);
    operation_done(loop, completion, &stream->handle);
}
