#include "stream/receive.h"

#include "stream/check.h"
#include "stream/deadline.h"
#include "stream/ending.h"
#include "stream/fds.h"
#include "stream/filtering.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/offer.h"
#include "stream/output.h"
#include "stream/send.h"

static void take_filter_result(rota_loop *loop, struct stream *stream, int error)
{
    if (!error)
        return;
    /* What the filter has just emitted may tell the peer why. */
    rota__stream_send_now(loop, stream);
    rota__stream_end_input(loop, stream, error);
}

void rota__stream_start_handshake(rota_loop *loop, struct stream *stream)
{
    if (stream_take_due(stream, DUE_HANDSHAKE))
        take_filter_result(loop, stream, rota__filtering_start(loop, stream));
}

static void filter_input(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    rota__stream_start_handshake(loop, stream);
    take_filter_result(loop, stream, rota__filtering_receive(stream, data, size));
}

static void take_end(rota_loop *loop, struct stream *stream, int error)
{
    /* A socket reports a reset once, so if a send has had it, input seems to end cleanly. EPIPE
     * means that the peer did end its output first. */
    if (!error && stream_is_socket(stream) && output_error(stream) != -EPIPE)
        error = output_error(stream);
    stream->socket_ended = true;
    if (stream_has_filter(stream) && !error)
        filter_input(loop, stream, NULL, 0);
    else
        rota__stream_end_input(loop, stream, error);
    rota__stream_update_receiving(loop, stream);
    rota__stream_continue_ending(loop, stream);
}

static void take_bytes(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    if (UNLIKELY(stream->extras)) {
        deadline_restart(loop, stream, WAIT_TRAFFIC);
        if (deadlines_of(stream))
            rota__deadlines_note_input(loop, stream);
        struct stream_throttle *throttle = stream_throttle(stream, READING);
        if (throttle && stream->receive.type == OPERATION_POLL)
            throttle->moved(throttle, size);
        if (stream_has_filter(stream)) {
            filter_input(loop, stream, data, size);
            return;
        }
    }
    rota__stream_deliver(loop, stream, data, size);
}

static void receive_allowance(rota_loop *loop, struct stream *stream)
{
    struct stream_throttle *throttle = stream_throttle(stream, READING);
    if (!throttle || stream->receive.type != OPERATION_POLL ||
        !operation_is_wanted(&stream->receive))
        return;
    size_t allowance = throttle->allowance(loop, throttle);
    if (allowance)
        rota__operation_receive_now(loop, &stream->receive, allowance);
    else
        rota__stream_hold_input(loop, stream, HOLD_THROTTLED, true);
}

void rota__stream_receive_now(rota_loop *loop, struct stream *stream)
{
    stream->holds &= (uint8_t)~HOLD_THROTTLED;
    rota__stream_update_receiving(loop, stream);
    receive_allowance(loop, stream);
}

void rota__stream_received(rota_loop *loop, const struct completion *completion)
{
    struct stream *stream = CONTAINER_OF(completion->operation, struct stream, receive);
    int result = completion->result;
    if (UNLIKELY(completion->fd_count)) {
        int error = rota__stream_keep_fds(loop, stream, completion->fds, completion->fd_count);
        result = error ? error : result;
    }
    if (LIKELY(result > 0 && completion->data))
        take_bytes(loop, stream, completion->data, (size_t)result);
    else if (result > 0)
        receive_allowance(loop, stream); /* a poll has found it readable */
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
