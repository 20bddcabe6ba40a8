#include "stream/ending.h"

#include "async/loan.h"
#include "os/descriptor.h"
#include "os/sockaddr.h"
#include "os/system.h"
#include "stream/deadline.h"
#include "stream/flow.h"
#include "stream/kept.h"
#include "stream/output.h"

static bool is_adopted_socket(const struct stream *stream)
{
    return stream_is_socket(stream) && stream->receive.flags & OPERATION_SHARED;
}

bool rota__stream_is_standard_socket(const struct stream *stream)
{
    return is_adopted_socket(stream) && rota__socket_is_standard_stream(stream->receive.fd);
}

bool rota__stream_shares_socket(const struct stream *stream)
{
    return is_adopted_socket(stream) &&
           (stream->spares_socket || rota__socket_has_copy(stream->receive.fd));
}

static bool must_reset(const rota_loop *loop, const struct stream *stream)
{
    bool was_refused = stream->status == -ENOMEM || stream->status == -ENOBUFS;
    bool is_partial = stream->status && stream->extras && stream->extras->output_is_partial;
    bool cut_short = output_unsent(stream) > 0 ||
                     ((was_refused || is_partial) && stream->output_state != OUTPUT_ENDED);
    /* The reset comes when the socket's last copy closes, and that may be a parent process's. */
    if (!stream_is_socket(stream) || loop_is_forked(loop))
        return false;
    return cut_short || (stream->status == -ECONNABORTED && !rota__stream_shares_socket(stream));
}

void rota__stream_reset_if_cut_short(const rota_loop *loop, const struct stream *stream, int fd)
{
    if (must_reset(loop, stream))
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

void rota__stream_end_output(rota_loop *loop, struct stream *stream, bool spare_socket)
{
    if (stream->output_state != OUTPUT_OPEN || stream->life == LIFE_CLOSED)
        return;
    stream->spares_socket = spare_socket;
    if (rota__output_prepare(loop, stream))
        rota__stream_set_output(stream, OUTPUT_ENDING);
    else
        rota__stream_close_now(loop, stream, -ENOMEM);
}

static void continue_detaching(rota_loop *loop, struct stream *stream)
{
    /* Until its last completion, a receive may still bring bytes that the kernel had taken in. */
    bool sending = output_queued(stream) > 0 || output_is_ending(stream);
    if (!operation_is_active(&stream->receive) && (!sending || output_error(stream)))
        rota__stream_close_now(loop, stream, 0);
}

/* Whether a close now could destroy output. What a Unix socket has taken is safe with its peer. */
static bool awaits_acknowledgement(const struct stream *stream)
{
    rota_address local;
    int fd = stream->receive.fd;
    if (output_error(stream) || !stream_is_established(stream))
        return false;
    if (!stream_is_socket(stream))
        return rota__terminal_holds_output(fd);
    return rota__socket_unsent(fd) > 0 && rota__address_of_socket(fd, false, &local) == 0 &&
           local.storage.ss_family != AF_UNIX;
}

static void continue_closing(rota_loop *loop, struct stream *stream)
{
    if (stream->output_state < OUTPUT_ENDED)
        return;
    /* Closing a socket that may yet get input risks a reset, which destroys undelivered output. The
     * input of one that is shared is not ours to discard, but its copies may all be about to close.
     */
    bool must_linger =
        stream_is_socket(stream)
            ? !stream->socket_ended && (!stream->spares_socket || awaits_acknowledgement(stream))
            : awaits_acknowledgement(stream);
    if (stream->output_state == OUTPUT_ENDED && must_linger)
        rota__deadlines_await_peer(loop, stream);
    else
        rota__stream_close_now(loop, stream, 0);
}

static void continue_aborting(rota_loop *loop, struct stream *stream)
{
    if (!output_error(stream) && (output_queued(stream) > 0 || output_is_ending(stream)))
        return;
    if (awaits_acknowledgement(stream))
        rota__deadlines_await_peer(loop, stream);
    else
        rota__stream_close_now(loop, stream, 0);
}

/* Whether anyone has a use for the input of a stream whose output has failed. */
static bool has_input_to_deliver(const struct stream *stream)
{
    if (stream->life == LIFE_OPENING || stream->transport == TRANSPORT_HANDSHAKING)
        return true;
    if (stream->input_state == INPUT_TOLD && !(stream->due & DUE_END))
        return stream_reader(stream) && (stream->kept || !stream->extras->end_was_read);
    if (!stream_has_consumer(stream) && !(stream->extras && stream->extras->is_awaited))
        return false;
    bool is_reading = stream_has_consumer(stream) && !(stream->holds & HOLD_PAUSED);
    if (stream->kept || is_reading || operation_is_active(&stream->receive))
        return true;
    return stream->input_state == INPUT_FLOWING && rota__unread_size(stream->receive.fd) > 0;
}

static void continue_open(rota_loop *loop, struct stream *stream)
{
    if (stream->output_state == OUTPUT_ENDED && stream_input_is_finished(stream))
        rota__stream_close(loop, stream);
    else if (output_error(stream) && !stream->output->owes_error && !has_input_to_deliver(stream))
        rota__stream_close_now(loop, stream, 0);
}

/* For a stream that is no longer live. */
static void continue_leaving(rota_loop *loop, struct stream *stream)
{
    if (stream->life == LIFE_DETACHING)
        continue_detaching(loop, stream);
    else if (stream->life == LIFE_CLOSING)
        continue_closing(loop, stream);
    else if (stream->life == LIFE_ABORTING)
        continue_aborting(loop, stream);
}

void rota__stream_continue_ending(rota_loop *loop, struct stream *stream)
{
    if (stream_is_live(stream))
        continue_open(loop, stream);
    else
        continue_leaving(loop, stream);
}

static void leave(rota_loop *loop, struct stream *stream, enum stream_life life)
{
    if (!stream_is_established(stream) && output_queued(stream) == 0) {
        rota__stream_close_now(loop, stream, 0);
        return;
    }
    rota__stream_set_life(loop, stream, life);
    if (life == LIFE_CLOSING)
        rota__stream_end_output(loop, stream, rota__stream_shares_socket(stream));
    if (!stream_keeps_input(stream) && !stream->offering)
        loop_free(loop, rota__kept_take(loop, stream));
    rota__stream_update_receiving(loop, stream);
    if (output_is_blocked(stream) && (life == LIFE_ABORTING || stream->spares_socket))
        rota__deadlines_await_peer(loop, stream);
    continue_leaving(loop, stream);
}

void rota__stream_close(rota_loop *loop, struct stream *stream)
{
    if (stream_is_live(stream))
        leave(loop, stream, LIFE_CLOSING);
}

void rota__stream_abort_after_output(rota_loop *loop, struct stream *stream, int status)
{
    if (!stream_is_live(stream))
        return;
    stream->status = (int16_t)status;
    if (stream->output_state == OUTPUT_OPEN)
        stream->spares_socket = rota__stream_shares_socket(stream);
    leave(loop, stream, LIFE_ABORTING);
}

int rota_stream_shutdown(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    /* A pipe may have ended output without telling the peer. */
    if (stream->spares_socket && stream->output_state == OUTPUT_ENDED)
        rota__socket_end_output(stream->receive.fd);
    stream->spares_socket = false;
    rota__stream_end_output(handle.loop, stream, false);
    return 0;
}

int rota_stream_close(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    rota__stream_close(handle.loop, stream);
    return 0;
}

int rota_stream_abort(rota_stream handle)
{
    struct stream *stream = stream_find_any(handle);
    if (!stream || stream->life == LIFE_CLOSED)
        return stale_error(handle.loop);
    rota__stream_close_now(handle.loop, stream, -ECONNABORTED);
    return 0;
}

int rota_stream_detach(rota_stream handle, rota_detach_fn *done, void *arg)
{
    rota_loop *loop = handle.loop;
    rota__loans_put_back(loop);
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(loop);
    if (!done)
        return -EINVAL;
    if (stream->transport != TRANSPORT_PLAIN)
        return stream_has_filter(stream) ? -ENOTSUP : -ENOTCONN;
    struct stream_extras *extras = rota__stream_extras(loop, stream);
    if (!extras)
        return -ENOMEM;
    if (extras->received_fds)
        return -EBUSY;
    extras->on_detach = done;
    extras->detach_arg = arg;
    leave(loop, stream, LIFE_DETACHING);
    return 0;
}
