#include "stream/offer.h"

#include "async/loan.h"
#include "core/callback.h"
#include "stream/deadline.h"
#include "stream/ending.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/kept.h"
#include "stream/output.h"
#include "stream/rotation.h"
#include "stream/send.h"
#include "stream/splice.h"

/* Closes the stream. A detach from the callback that had the input may have done so already, and
 * must not now give the descriptor back as if nothing were missing. */
static COLD void lose_input(rota_loop *loop, struct stream *stream, int error)
{
    rota__stream_close_now(loop, stream, error);
    if (stream->status == 0 && stream->extras && stream->extras->on_detach)
        stream->status = (int16_t)error;
}

/* Returns how much was consumed. The caller accounts for that, and then drains. */
static ALWAYS_INLINE size_t make_offer(rota_loop *loop, struct stream *stream, struct offer *offer)
{
    ASSERT(stream_may_offer(stream) && stream_is_established(stream) && !stream->offering);
    struct stream_hook *reader = stream_reader(stream);
    size_t (*on_data)(rota_stream, const char *, size_t, void *) = stream->config->options.on_data;
    size_t size = offer->size;
    size_t used = 0;
    stream->offering = true;
    if (reader) {
        used = reader->calls->data(loop, reader, offer);
    } else if (on_data) {
        callback_begin(loop, "stream data", (any_fn *)on_data);
        used = on_data(stream_handle(loop, stream), offer->data, size, stream->arg);
        callback_end(loop);
    }
    stream->offering = false;
    loop->pace.step_size = used;
    if (UNLIKELY(used > size)) {
        lose_input(loop, stream, -ERANGE);
        return size;
    }
    /* Only bytes that were refused count, so what arrived during a pause does not, nor does what
     * was left for a successor. */
    if (UNLIKELY(used == 0) && size > stream->config->input_limit && stream_may_offer(stream) &&
        reader == stream_reader(stream) && on_data == stream->config->options.on_data)
        rota__stream_close_now(loop, stream, -EMSGSIZE);
    return used;
}

static ALWAYS_INLINE void after_offer(rota_loop *loop, struct stream *stream)
{
    after_callback(loop);
    if (stream_end_step(loop, stream))
        pace_flush_if_due(loop);
}

/* Whether what is kept must wait for the stream's next slice. */
static bool gives_way(rota_loop *loop, struct stream *stream)
{
    bool waits = stream->holds & HOLD_ROTATION ||
                 (stream_must_give_way(loop, stream) && stream_may_offer(stream) &&
                  rota__stream_join_rotation(loop, stream));
    if (waits)
        stream->due |= DUE_OFFER;
    return waits;
}

static size_t offer_kept(rota_loop *loop, struct stream *stream)
{
    struct kept_input *kept = stream->kept;
    struct span bytes = kept_bytes(kept);
    struct offer offer = {bytes.data, bytes.size, kept->searched};
    size_t used = make_offer(loop, stream, &offer);
    /* A reader may have taken its bytes along with their block. */
    if (stream->kept == kept) {
        kept->searched = offer.searched;
        rota__kept_consume(loop, stream, stream_keeps_input(stream) ? used : bytes.size);
    }
    if (UNLIKELY(stream->output_state == OUTPUT_FAILED) && used > 0)
        rota__deadlines_await_peer(loop, stream);
    return used;
}

/* A peer that only failed to end its input properly can still take our output. */
static void fail_input(rota_loop *loop, struct stream *stream, int error)
{
    if (error == -ROTA_ETRUNCATED && stream->life == LIFE_OPEN && stream_is_established(stream) &&
        output_queued(stream) > 0)
        rota__stream_abort_after_output(loop, stream, error);
    else
        rota__stream_close_now(loop, stream, error);
}

static void mark_end_told(struct stream *stream)
{
    stream_take_due(stream, DUE_END);
    if (stream->input_state != INPUT_TOLD)
        rota__stream_set_input(stream, INPUT_TOLD);
}

static void run_on_end(rota_loop *loop, struct stream *stream)
{
    /* Taken first, so that a reader attached in the meantime does not see it again. */
    struct kept_input *kept = rota__kept_take(loop, stream);
    struct span rest = kept_bytes(kept);
    callback_begin(loop, "stream end", (any_fn *)stream->config->options.on_end);
    stream->config->options.on_end(stream_handle(loop, stream), rest.data, rest.size, stream->arg);
    callback_end(loop);
    /* Only on_end's own detach takes the rest along. By the drain, the program has had it. */
    if (stream->extras && stream->extras->on_detach && !stream->kept)
        stream->kept = kept;
    else
        loop_free(loop, kept);
    after_callback(loop);
}

static void tell_end(rota_loop *loop, struct stream *stream)
{
    struct stream_hook *reader = stream_reader(stream);
    mark_end_told(stream);
    if (stream->status) {
        fail_input(loop, stream, stream->status);
    } else if (reader) {
        reader->calls->end(loop, reader);
        after_callback(loop);
    } else if (stream->config->options.on_end) {
        run_on_end(loop, stream);
    } else {
        rota__stream_close(loop, stream);
    }
    if (stream_is_live(stream))
        rota__stream_continue_ending(loop, stream);
}

static ALWAYS_INLINE void offer_due_input(rota_loop *loop, struct stream *stream, bool takes_turns)
{
    /* Input that has been offered and refused is not offered again just because it has ended. */
    bool progress = stream_take_due(stream, DUE_OFFER);
    while (progress && stream->kept && !(takes_turns && gives_way(loop, stream)) &&
           stream_may_offer(stream)) {
        progress = offer_kept(loop, stream) > 0;
        after_offer(loop, stream);
    }
}

void rota__stream_offer(rota_loop *loop, struct stream *stream)
{
    offer_due_input(loop, stream, true);
    if ((stream->due & (DUE_END | DUE_OFFER)) == DUE_END && stream_may_offer(stream))
        tell_end(loop, stream);
}

/* The backend may go on delivering to a stream that waits for its slice. It keeps its place. */
static COLD void offer_out_of_turn(rota_loop *loop, struct stream *stream)
{
    stream->holds &= (uint8_t)~HOLD_ROTATION;
    offer_due_input(loop, stream, false);
    stream->holds |= HOLD_ROTATION;
}

static NEVER_INLINE void keep_rest(rota_loop *loop, struct stream *stream, struct offer rest,
                                   bool refused)
{
    bool was_waiting = stream->holds & HOLD_ROTATION;
    if (rest.size && stream_keeps_input(stream)) {
        int error = rota__kept_append(loop, stream, rest.data, rest.size);
        if (error)
            lose_input(loop, stream, error);
        else if (refused)
            stream->kept->searched = rest.searched;
    }
    if (refused) {
        after_offer(loop, stream);
    } else {
        stream->due |= DUE_OFFER;
        if (was_waiting && budget_is_tight(loop))
            offer_out_of_turn(loop, stream);
        else
            rota__stream_offer(loop, stream);
    }
    if (was_waiting || !(stream->holds & HOLD_ROTATION))
        rota__stream_update_receiving(loop, stream);
}

/* An async function that reads small messages then finds each waiting, and is not suspended for it.
 * Copying a larger one would cost more than that saves. */
static bool is_quicker_to_pull(const struct stream *stream, size_t used)
{
    enum { LARGEST_PULLED = 1024 };
    const struct stream_hook *reader = stream_reader(stream);
    return reader && reader->calls->pulls && used <= LARGEST_PULLED;
}

/* The rest is kept before the drain runs, so that the function can pull it from there. */
static NEVER_INLINE void leave_rest_to_pull(rota_loop *loop, struct stream *stream,
                                            struct offer rest)
{
    int error = rota__kept_append(loop, stream, rest.data, rest.size);
    if (error)
        lose_input(loop, stream, error);
    stream->due |= DUE_OFFER;
    after_offer(loop, stream);
    rota__stream_offer(loop, stream);
    if (!(stream->holds & HOLD_ROTATION))
        rota__stream_update_receiving(loop, stream);
}

void rota__stream_deliver(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    struct offer offer = {data, size, 0};
    bool refused = false;
    while (!stream->kept && stream_may_offer(stream)) {
        if (stream_must_give_way(loop, stream) &&
            (offer.size < size || size <= MOST_KEPT_UNOFFERED))
            break;
        size_t used = make_offer(loop, stream, &offer);
        refused = used == 0;
        if (refused)
            break;
        offer = (struct offer){offer.data + used, offer.size - used, 0};
        if (offer.size && is_quicker_to_pull(stream, used)) {
            leave_rest_to_pull(loop, stream, offer);
            return;
        }
        after_offer(loop, stream);
        if (LIKELY(offer.size == 0))
            return;
    }
    keep_rest(loop, stream, offer, refused);
}

void rota__stream_deliver_gathered(rota_loop *loop, struct stream *stream)
{
    keep_rest(loop, stream, (struct offer){0}, false);
}

void rota__stream_deliver_spliced(rota_loop *loop, struct stream *stream, size_t size)
{
    ASSERT(!stream->kept && stream_reader(stream));
    make_offer(loop, stream, &(struct offer){NULL, size, 0});
    rota__splice_finish(loop);
    after_offer(loop, stream);
}

void rota__stream_end_input(rota_loop *loop, struct stream *stream, int error)
{
    if (stream->input_state != INPUT_FLOWING || stream->life == LIFE_CLOSED)
        return;
    rota__stream_set_input(stream, INPUT_ENDED);
    hooks_note_input_stopped(loop, stream);
    /* An error waits its turn behind bytes that the program has yet to be offered, and behind a
     * pause, during which the program may still be preparing its answer. */
    bool can_wait = (stream->kept || stream->holds & HOLD_PAUSED) && stream_is_live(stream) &&
                    stream_is_established(stream);
    if (error && !can_wait) {
        fail_input(loop, stream, error);
    } else if (stream_is_live(stream)) {
        stream->status = (int16_t)error;
        rota__stream_offer(loop, stream);
    }
}

/* A reader that takes message after message does so within one callback, so its steps end here. */
static bool ends_reader_slice(rota_loop *loop, struct stream *stream)
{
    if (stream_end_step(loop, stream) && loop->pace.flush_due) {
        rota__stream_send_now(loop, stream);
        pace_note_send(loop);
    }
    return !stream->kept || gives_way(loop, stream) || !stream_may_offer(stream);
}

void rota__stream_pull(rota_loop *loop, struct stream *stream)
{
    struct stream_hook *reader = stream_reader(stream);
    stream->holds &= (uint8_t)~HOLD_READER;
    stream_repeat_end(stream);
    if (stream->holds & HOLD_ROTATION) {
        stream->due |= DUE_OFFER;
        return;
    }
    if (stream->offering || !stream_may_offer(stream)) {
        rota__stream_offer_soon(loop, stream);
        return;
    }
    stream_take_due(stream, DUE_OFFER);
    if (stream->kept && ends_reader_slice(loop, stream))
        return;
    bool served = stream->kept && offer_kept(loop, stream) > 0;
    if (served && stream->kept) {
        /* Receiving is left to stop when more input comes, since the next read is likely sooner. */
        stream->holds |= HOLD_READER;
        return;
    }
    if (!served && stream->due & DUE_END && !stream->status && stream_may_offer(stream)) {
        mark_end_told(stream);
        reader->calls->end(loop, reader);
    }
    if (stream->due & DUE_END || output_error(stream))
        rota__handle_defer(loop, &stream->handle);
    rota__stream_update_receiving(loop, stream);
}

int rota_stream_unread(rota_stream handle, const void *data, size_t size)
{
    rota_loop *loop = handle.loop;
    rota__loans_put_back(loop);
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(loop);
    if ((!data && size) || size > PTRDIFF_MAX / 2)
        return -EINVAL;
    /* Once a filter has started, it is too late to put bytes in front of its input. */
    bool mid_handshake =
        stream->transport == TRANSPORT_HANDSHAKING && !(stream->due & DUE_HANDSHAKE);
    if (stream->offering || mid_handshake)
        return -EBUSY;
    if (stream_input_is_finished(stream))
        return -EPIPE;
    if (size == 0)
        return 0;
    int error = rota__kept_prepend(loop, stream, data, size);
    if (error)
        return error;
    rota__stream_offer_soon(loop, stream);
    return stream_is_live(stream) ? 0 : -ENOBUFS;
}
