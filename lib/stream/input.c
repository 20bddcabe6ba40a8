/* Reading: lending received bytes to the program, and keeping what it leaves. */
#include "core/callback.h"
#include "stream/filter.h"
#include "stream/rate.h"

#include <string.h>

static struct stream_hook *reader_of(const struct stream *stream)
{
    return UNLIKELY(stream->extras) ? stream->extras->reader : NULL;
}

static inline bool may_offer(const struct stream *stream)
{
    const rota_stream_options *options = &stream->config->options;
    uint32_t state = stream->state;
    if (state & (STREAM_OPENING | STREAM_OPEN_DUE | STREAM_PAUSED | STREAM_HELD | STREAM_CLOSING |
                 STREAM_DEAD))
        return false;
    /* A reader, such as a pipe, answers for its own backpressure. */
    if (reader_of(stream))
        return true;
    if (UNLIKELY(state & STREAM_PRESSED) && state & STREAM_ACCEPTED && !options->keep_reading)
        return false;
    return options->on_data || options->on_end;
}

static bool wants_to_receive(const struct stream *stream)
{
    uint32_t state = stream->state;
    if (state & (STREAM_CONNECTING | STREAM_FILTER_DUE | STREAM_SOCKET_ENDED | STREAM_DEAD))
        return false;
    if (state & STREAM_HANDSHAKING)
        return true;
    if (state & STREAM_CLOSING)
        return stream_is_socket(stream);
    return !(state & STREAM_THROTTLED) && may_offer(stream);
}

/* Under a rate limit the stream polls, and reads for itself as much as it is allowed. */
static uint8_t way_to_receive(const struct stream *stream)
{
    uint32_t state = stream->state & (STREAM_METERED_IN | STREAM_HANDSHAKING | STREAM_CLOSING);
    return state == STREAM_METERED_IN ? OPERATION_POLL : OPERATION_RECEIVE;
}

void rota__stream_update_reading(rota_loop *loop, struct stream *stream)
{
    struct operation *receive = &stream->receive;
    bool wanted = wants_to_receive(stream);
    uint8_t type = way_to_receive(stream);
    if (!wanted || receive->type != type)
        rota__operation_stop(loop, receive, &stream->handle);
    if (!operation_is_active(receive))
        receive->type = type;
    if (!wanted || receive->type != type || operation_is_wanted(receive))
        return;
    stream_note_traffic(loop, stream); /* a stream that was held back was not idle */
    int result = rota__operation_start(loop, receive, &stream->handle);
    if (result != OPERATION_STARTED)
        rota__stream_fail(loop, stream, result);
}

static void keep(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    struct input *input = stream->input;
    if (!input || size > block_capacity(input) - sizeof *input - input->end) {
        /* The spare half keeps the copying linear. */
        struct span kept = stream_kept(stream);
        input = loop_alloc(loop, sizeof *input + kept.size + kept.size / 2 + size);
        if (!input) {
            rota__stream_fail(loop, stream, -ENOMEM);
            return;
        }
        *input = (struct input){0, kept.size};
        memcpy(input->bytes, kept.data, kept.size);
        loop_free(loop, stream->input);
        stream->input = input;
    }
    memcpy(input->bytes + input->end, data, size);
    input->end += size;
}

void rota__stream_consume(rota_loop *loop, struct stream *stream, size_t size)
{
    if (size && (stream->input->start += size) == stream->input->end) {
        loop_free(loop, stream->input);
        stream->input = NULL;
    }
}

/* Returns how much was consumed. The caller accounts for that, and then drains. */
static inline size_t lend(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    struct stream_hook *reader = reader_of(stream);
    size_t (*on_data)(rota_stream, const char *, size_t, void *) = stream->config->options.on_data;
    size_t used = 0;
    if (reader) {
        used = reader->calls->data(loop, reader, data, size);
    } else if (on_data) {
        callback_begin(loop, "stream data", (any_fn *)on_data);
        used = on_data(stream_handle(loop, stream), data, size, stream->arg);
        callback_end(loop);
    }
    if (UNLIKELY(used > size)) {
        rota__stream_fail(loop, stream, -ERANGE);
        return size;
    }
    /* Only bytes that were refused count, so what arrived during a pause does not, nor does what
     * was left for a successor. */
    if (UNLIKELY(used == 0) && size > stream->config->input_limit && may_offer(stream) &&
        reader == reader_of(stream) && on_data == stream->config->options.on_data)
        rota__stream_fail(loop, stream, -EMSGSIZE);
    return used;
}

static void tell_end(rota_loop *loop, struct stream *stream)
{
    struct stream_hook *reader = reader_of(stream);
    struct span rest = stream_kept(stream);
    stream->state |= STREAM_END_TOLD;
    if (stream->status) {
        rota__stream_fail(loop, stream, stream->status);
    } else if (reader) {
        if (reader->calls->end(loop, reader))
            stream->state |= STREAM_INPUT_DONE;
        after_callback(loop);
    } else if (stream->config->options.on_end) {
        /* Taken first, so that a reader attached in the meantime does not see it again. */
        struct input *input = stream->input;
        stream->input = NULL;
        stream->state |= STREAM_INPUT_DONE;
        CALL_BACK(loop, "stream end", stream->config->options.on_end, stream_handle(loop, stream),
                  rest.data, rest.size, stream->arg);
        loop_free(loop, input);
    } else {
        rota__stream_close(loop, stream);
    }
    rota__stream_check_done(loop, stream);
}

void rota__stream_offer(rota_loop *loop, struct stream *stream)
{
    /* Input that has been offered and refused is not offered again just because it has ended. */
    bool progress = stream->state & STREAM_OFFER_DUE;
    stream->state &= ~STREAM_OFFER_DUE;
    while (progress && stream->input && may_offer(stream)) {
        struct span kept = stream_kept(stream);
        size_t used = lend(loop, stream, kept.data, kept.size);
        rota__stream_consume(loop, stream, used);
        after_callback(loop);
        progress = used > 0;
    }
    uint32_t ending = stream->state & (STREAM_INPUT_ENDED | STREAM_END_TOLD | STREAM_OFFER_DUE);
    if (ending == STREAM_INPUT_ENDED && may_offer(stream))
        tell_end(loop, stream);
}

static inline void deliver(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    bool refused = false;
    while (!stream->input && may_offer(stream)) {
        size_t used = lend(loop, stream, data, size);
        refused = used == 0;
        if (refused)
            break;
        after_callback(loop);
        if (LIKELY(used == size))
            return;
        data += used;
        size -= used;
    }
    if (!stream_is_closed(stream))
        keep(loop, stream, data, size);
    if (refused) {
        after_callback(loop);
    } else {
        stream->state |= STREAM_OFFER_DUE;
        rota__stream_offer(loop, stream);
    }
    rota__stream_update_reading(loop, stream);
}

void rota__stream_deliver(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    deliver(loop, stream, data, size);
}

void rota__stream_end_input(rota_loop *loop, struct stream *stream, int error)
{
    if (stream->state & (STREAM_INPUT_ENDED | STREAM_DEAD))
        return;
    stream->state |= STREAM_INPUT_ENDED;
    /* An error waits its turn behind bytes that the program has yet to be offered. */
    if (error && (!stream->input || stream->state & (STREAM_OPENING | STREAM_CLOSING))) {
        rota__stream_fail(loop, stream, error);
        return;
    }
    stream->status = error;
    rota__stream_offer(loop, stream);
}

static void socket_ended(rota_loop *loop, struct stream *stream, int error)
{
    stream->state |= STREAM_SOCKET_ENDED;
    if (stream->state & STREAM_FILTERED && !error)
        rota__stream_filter_input(loop, stream, NULL, 0);
    else
        rota__stream_end_input(loop, stream, error);
    rota__stream_update_reading(loop, stream);
    rota__stream_check_done(loop, stream);
}

void rota__stream_take_input(rota_loop *loop, struct stream *stream,
                             const struct completion *completion)
{
    int result = completion->result;
    if (completion->fd_count) {
        int error = rota__stream_keep_fds(loop, stream, completion->fds, completion->fd_count);
        result = error ? error : result;
    }
    if (result <= 0) {
        if (result != -ECANCELED)
            socket_ended(loop, stream, result);
        return;
    }
    stream_note_traffic(loop, stream);
    if (stream->state & STREAM_FILTERED)
        rota__stream_filter_input(loop, stream, completion->data, (size_t)result);
    else
        rota__stream_deliver(loop, stream, completion->data, (size_t)result);
}

void rota__stream_received(rota_loop *loop, const struct completion *completion)
{
    struct stream *stream = CONTAINER_OF(completion->operation, struct stream, receive);
    if (LIKELY(completion->result > 0 && !stream->extras && !completion->fd_count))
        deliver(loop, stream, completion->data, (size_t)completion->result);
    else if (completion->result > 0 && stream->receive.type == OPERATION_POLL)
        rota__rate_read(loop, stream);
    else
        rota__stream_take_input(loop, stream, completion);
    if (UNLIKELY(completion->last)) {
        rota__stream_update_reading(loop, stream); /* it may want to receive in another way */
        rota__handle_release(loop, &stream->handle);
    }
}

void rota__stream_offer_soon(rota_loop *loop, struct stream *stream)
{
    if (stream_is_closed(stream))
        return;
    /* Even with nothing kept: a callback that is running may be about to refuse its bytes. */
    stream->state |= STREAM_OFFER_DUE;
    rota__handle_defer(loop, &stream->handle);
    rota__stream_update_reading(loop, stream);
}

void rota__stream_hold_input(rota_loop *loop, struct stream *stream, uint32_t reason, bool hold)
{
    if (hold == !!(stream->state & reason))
        return;
    stream->state ^= reason;
    if (hold)
        rota__stream_update_reading(loop, stream);
    else
        rota__stream_offer_soon(loop, stream);
}

static int set_paused(rota_stream handle, bool paused)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    rota__stream_hold_input(handle.loop, stream, STREAM_PAUSED, paused);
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
