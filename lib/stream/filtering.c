#include "stream/filtering.h"

#include "stream/deadline.h"
#include "stream/flow.h"
#include "stream/kept.h"
#include "stream/notify.h"
#include "stream/offer.h"
#include "stream/output.h"

/* Filtered at a time: large enough for an efficient send, small enough to stay in the cache. */
enum { BATCH_BYTES = 128 * 1024 };

static const struct filter_calls *calls_of(const struct stream *stream)
{
    return stream->config->options.filter->calls;
}

static void start_deadline(rota_loop *loop, struct stream *stream)
{
    rota_duration timeout = calls_of(stream)->handshake_timeout(stream->extras->filter_session);
    rota__deadlines_await_open(loop, stream, timeout.ns);
}

int rota__filtering_add(rota_loop *loop, struct stream *stream, rota_filter *filter,
                        const char *host)
{
    struct stream_extras *extras = rota__stream_extras(loop, stream);
    if (!extras)
        return -ENOMEM;
    void *session;
    int error = filter->calls->open(filter, (struct filter_link){loop, stream}, host, &session);
    if (error)
        return error;
    extras->filter_session = session;
    if (stream->transport == TRANSPORT_PLAIN) {
        rota__stream_set_transport(stream, TRANSPORT_HANDSHAKING);
        rota__handle_defer(loop, &stream->handle);
    }
    return 0;
}

int rota__filtering_start(rota_loop *loop, struct stream *stream)
{
    /* Bytes that followed the request for a filter are the filter's, never the program's. */
    struct kept_input *kept = rota__kept_take(loop, stream);
    struct span early = kept_bytes(kept);
    start_deadline(loop, stream);
    int error = 0;
    if (stream->life != LIFE_CLOSED)
        error = calls_of(stream)->start(stream->extras->filter_session);
    if (!error && kept)
        error = rota__filtering_receive(stream, early.data, early.size);
    loop_free(loop, kept);
    return error;
}

int rota__filtering_receive(struct stream *stream, const char *data, size_t size)
{
    bool is_wanted = stream_is_live(stream) || stream_awaits_filter(stream);
    if (!is_wanted || stream->life == LIFE_CLOSED || stream->input_state != INPUT_FLOWING)
        return 0;
    return calls_of(stream)->receive(stream->extras->filter_session, data, size);
}

static bool was_taken(rota_loop *loop, struct stream *stream, int error)
{
    if (error == -EAGAIN) {
        stream->output->awaits_filter = true;
        start_deadline(loop, stream);
        rota__stream_update_receiving(loop, stream);
    } else if (error) {
        rota__stream_close_now(loop, stream, error);
    }
    return !error;
}

void rota__filtering_fill_wire(rota_loop *loop, struct stream *stream)
{
    struct output *output = stream->output;
    struct segments *plain = &output->plain;
    void *session = stream->extras->filter_session;
    if (stream_awaits_filter(stream) || stream->output_state >= OUTPUT_SEALED ||
        output->wire.size >= BATCH_BYTES / 2)
        return;
    for (size_t taken = 0; plain->first && taken < BATCH_BYTES;) {
        bool is_file = plain->first->kind == SEGMENT_FILE && plain->first->span.size > 0;
        int error = is_file ? rota__segments_load_file(loop, plain) : 0;
        if (error) {
            rota__stream_close_now(loop, stream, error);
            return;
        }
        struct span front = plain->first->span;
        size_t size = SMALLER(front.size, BATCH_BYTES);
        if (size && !was_taken(loop, stream, calls_of(stream)->send(session, front.data, size)))
            return;
        /* A release callback follows its bytes along the wire. */
        rota__segments_consume(loop, plain, size, &output->wire);
        taken += size;
    }
    if (!plain->first && stream->output_state == OUTPUT_ENDING &&
        was_taken(loop, stream, calls_of(stream)->shutdown(session)))
        rota__stream_set_output(stream, OUTPUT_SEALED);
}

const char *rota__filtering_explain(const struct stream *stream)
{
    const char *reason = calls_of(stream)->explain(stream->extras->filter_session);
    return reason ? reason : rota_strerror(stream->status);
}

void rota__filtering_free(struct stream *stream)
{
    if (stream->extras->filter_session)
        calls_of(stream)->close(stream->extras->filter_session);
}

/* What the filter calls. */

int rota__filter_emit(struct filter_link link, const char *data, size_t size)
{
    struct stream *stream = link.stream;
    if (stream->output_state >= OUTPUT_ENDED || stream->life == LIFE_CLOSED)
        return 0;
    struct output *output = rota__output_prepare(link.loop, stream);
    /* A peer that provokes replies from the filter, and reads none, meets the output limit. What
     * was written before the filter was added does not count. */
    size_t limit = LARGER(stream->config->output_limit, 4 * BATCH_BYTES);
    if (output && output->wire.size - output->wire.file_bytes > limit &&
        output->wire.size - output->wire.file_bytes - limit > output->oversize)
        return -ENOBUFS;
    return output && rota__segments_copy(link.loop, &output->wire, data, size) ? 0 : -ENOMEM;
}

void rota__filter_ready(struct filter_link link)
{
    rota__stream_set_transport(link.stream, TRANSPORT_FILTERED);
    rota__output_schedule(link.loop, link.stream);
    rota__stream_notify(link.loop, link.stream);
}

void rota__filter_resume(struct filter_link link)
{
    struct stream *stream = link.stream;
    if (!stream->output || !stream->output->awaits_filter)
        return;
    stream->output->awaits_filter = false;
    rota__output_schedule(link.loop, stream);
    rota__stream_update_receiving(link.loop, stream);
}

void rota__filter_deliver(struct filter_link link, const char *data, size_t size)
{
    if (size)
        rota__stream_deliver(link.loop, link.stream, data, size);
}

void rota__filter_end(struct filter_link link, int error)
{
    rota__stream_end_input(link.loop, link.stream, error);
}

int rota__filter_session(rota_stream handle, const struct filter_calls *calls, void **session)
{
    const struct stream *stream = stream_find_any(handle);
    if (!stream)
        return stale_error(handle.loop);
    if (!stream_has_filter(stream) || calls_of(stream) != calls)
        return -ENOTSUP;
    *session = stream->extras->filter_session;
    return 0;
}

void *rota__filter_alloc(rota_loop *loop, size_t size)
{
    return loop_alloc(loop, size);
}

void rota__filter_free(rota_loop *loop, void *block)
{
    loop_free(loop, block);
}
