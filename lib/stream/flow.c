#include "stream/flow.h"

#include "stream/deadline.h"
#include "stream/hook.h"
#include "stream/output.h"

static bool wants_to_receive(const struct stream *stream)
{
    if (stream->transport == TRANSPORT_CONNECTING || stream->due & DUE_HANDSHAKE ||
        stream->socket_ended || stream->life == LIFE_DETACHING || stream->life == LIFE_CLOSED)
        return false;
    if (stream_awaits_filter(stream))
        return stream_is_established(stream) || !(stream->holds & HOLD_ROTATION);
    /* Closing a socket with input unread would reset it, so that input is read and discarded. That
     * of a shared socket is left for the others, unless it is what the peer is stuck on. */
    if (!stream_is_live(stream))
        return stream_is_socket(stream) &&
               (!stream->spares_socket || (deadlines_of(stream) && deadlines_of(stream)->is_stuck));
    /* A backlog is offered before any more is added to it. */
    if (stream->kept && stream->due & DUE_OFFER && !operation_is_wanted(&stream->receive))
        return false;
    return !stream->holds && stream_may_offer(stream);
}

/* A throttled stream only polls, and then receives as much as it is allowed at that moment. One
 * that takes input in bulk must not have the backend receive for it either. */
static uint8_t way_to_receive(const struct stream *stream)
{
    bool polls = UNLIKELY(stream->extras) &&
                 (stream_throttle(stream, READING) || stream->extras->bulk_credit) &&
                 stream_is_live(stream) && !stream_awaits_filter(stream);
    return polls ? OPERATION_POLL : OPERATION_RECEIVE;
}

void rota__stream_update_receiving(rota_loop *loop, struct stream *stream)
{
    struct operation *receive = &stream->receive;
    bool wanted = wants_to_receive(stream);
    uint8_t type = way_to_receive(stream);
    if (!wanted || receive->type != type)
        rota__operation_stop(loop, receive, &stream->handle);
    if (!wanted)
        hooks_note_input_stopped(loop, stream);
    if (!operation_is_active(receive))
        receive->type = type;
    if (!wanted || receive->type != type || operation_is_wanted(receive))
        return;
    /* In its slice it receives for itself, and it may be about to wait for another. */
    if (loop->pace.served == stream)
        return;
    /* The peer could not be heard while the stream was not receiving. */
    deadline_restart(loop, stream, WAIT_TRAFFIC);
    deadline_restart(loop, stream, WAIT_INPUT);
    int result = rota__operation_start(loop, receive, &stream->handle);
    if (result != OPERATION_STARTED)
        rota__stream_close_now(loop, stream, result);
}

void rota__stream_offer_soon(rota_loop *loop, struct stream *stream)
{
    if (!stream_is_live(stream))
        return;
    /* A callback that has input in hand may be about to refuse it. */
    if (stream->kept || stream->offering || stream->due & DUE_END) {
        stream->due |= DUE_OFFER;
        rota__handle_defer(loop, &stream->handle);
    }
    rota__stream_update_receiving(loop, stream);
}

void rota__stream_hold_input(rota_loop *loop, struct stream *stream, unsigned reason, bool hold)
{
    if (hold == !!(stream->holds & reason))
        return;
    stream->holds ^= (uint8_t)reason;
    if (hold) {
        rota__stream_update_receiving(loop, stream);
    } else {
        if (deadlines_of(stream))
            rota__deadlines_note_input(loop, stream);
        rota__stream_offer_soon(loop, stream);
    }
}

void rota__stream_update_backpressure(rota_loop *loop, struct stream *stream)
{
    const struct stream_hook *reader = stream_reader(stream);
    if (stream->output && stream->output->owes_drain && stream_is_accepted(stream) &&
        !stream->config->options.keep_reading && !(reader && reader->calls->ignores_backpressure))
        stream->holds |= HOLD_BACKPRESSURE;
    else
        rota__stream_hold_input(loop, stream, HOLD_BACKPRESSURE, false);
}

/* A server that pauses for each request usually resumes before its client says more, and stopping
 * and starting would cost two system calls. So receiving is left to stop when more input comes. The
 * input of an adopted descriptor may be meant for another process by then. */
static bool may_pause_lazily(const struct stream *stream)
{
    return stream->offering && stream->receive.type == OPERATION_RECEIVE &&
           stream_is_socket(stream) && !(stream->receive.flags & OPERATION_SHARED) &&
           !output_error(stream);
}

static int set_paused(rota_stream handle, bool paused)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    if (!paused && stream->holds & HOLD_PAUSED)
        deadline_restart(handle.loop, stream, WAIT_TRAFFIC);
    if (paused && may_pause_lazily(stream))
        stream->holds |= HOLD_PAUSED;
    else
        rota__stream_hold_input(handle.loop, stream, HOLD_PAUSED, paused);
    return 0;
}

int rota_stream_pause(rota_stream stream)
{
    return set_paused(stream, true);
}

int rota_stream_resume(rota_stream stream)
{
    return set_paused(stream, false);
}
