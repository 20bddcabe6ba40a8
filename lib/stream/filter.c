#include "stream/filter.h"

#include "stream/output.h"

/* Filtered at a time: large enough for an efficient send, small enough to stay in the cache. */
enum { BATCH_BYTES = 128 * 1024 };

static const struct filter_calls *calls_of(const struct stream *stream)
{
    return stream->config->options.filter->calls;
}

static bool succeeded(rota_loop *loop, struct stream *stream, int error)
{
    if (!error)
        return true;
    rota__stream_fail(loop, stream, error);
    return false;
}

/* A filter that needs input before it can send is waited for as in a handshake. */
static bool was_taken(rota_loop *loop, struct stream *stream, int error)
{
    if (error != -EAGAIN)
        return succeeded(loop, stream, error);
    stream->state |= STREAM_HANDSHAKING;
    rota__stream_await_open(loop, stream, stream->config->options.filter->handshake_timeout.ns);
    rota__stream_update_reading(loop, stream);
    return false;
}

int rota__stream_add_filter(rota_loop *loop, struct stream *stream, rota_filter *filter,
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
    stream->state |= STREAM_FILTERED | STREAM_HANDSHAKING;
    if (!(stream->state & STREAM_CONNECTING)) {
        extras->open_deadline = NEVER;
        stream->state |= STREAM_FILTER_DUE;
        rota__handle_defer(loop, &stream->handle);
    }
    return 0;
}

void rota__stream_start_filter(rota_loop *loop, struct stream *stream)
{
    rota__stream_await_open(loop, stream, stream->config->options.filter->handshake_timeout.ns);
    if (stream->state & STREAM_DEAD)
        return;
    /* Bytes that followed the request for a filter are the filter's, never the program's. */
    struct input *input = stream->input;
    struct span early = stream_kept(stream);
    stream->input = NULL;
    if (succeeded(loop, stream, calls_of(stream)->start(stream->extras->filter_session)) && input)
        rota__stream_filter_input(loop, stream, early.data, early.size);
    loop_free(loop, input);
}

void rota__stream_filter_input(rota_loop *loop, struct stream *stream, const char *data,
                               size_t size)
{
    if (stream->state & STREAM_FILTER_DUE)
        rota__stream_tell(loop, stream);
    /* A closing stream discards its input, unless it needs that to finish the handshake. */
    bool discarding = (stream->state & (STREAM_CLOSING | STREAM_HANDSHAKING)) == STREAM_CLOSING;
    if (discarding || stream->state & (STREAM_INPUT_ENDED | STREAM_DEAD))
        return;
    int error = calls_of(stream)->receive(stream->extras->filter_session, data, size);
    if (!error)
        return;
    /* What the filter has just emitted may tell the peer why. */
    if (stream->output)
        rota__output_send_now(loop, stream);
    rota__stream_end_input(loop, stream, error);
}

void rota__stream_filter_output(rota_loop *loop, struct stream *stream)
{
    struct output *output = stream->output;
    struct segments *plain = &output->plain;
    void *session = stream->extras->filter_session;
    if (stream->state & (STREAM_HANDSHAKING | STREAM_FILTER_SHUT) ||
        output->wire.size >= BATCH_BYTES / 2)
        return;
    for (size_t taken = 0; plain->first && taken < BATCH_BYTES;) {
        bool is_file = !plain->first->span.data && plain->first->span.size > 0;
        if (is_file && !succeeded(loop, stream, rota__segments_load_file(loop, plain)))
            return;
        struct span front = plain->first->span;
        size_t size = SMALLER(front.size, BATCH_BYTES);
        if (size && !was_taken(loop, stream, calls_of(stream)->send(session, front.data, size)))
            return;
        /* A loan's release follows its bytes along the wire. */
        rota__segments_consume(loop, plain, size, &output->wire);
        taken += size;
    }
    if (!plain->first && stream->state & STREAM_SHUTTING &&
        was_taken(loop, stream, calls_of(stream)->shutdown(session)))
        stream->state |= STREAM_FILTER_SHUT;
}

size_t rota__stream_filter_through(rota_loop *loop, struct stream *stream, const char *data,
                                   size_t size)
{
    size_t done = 0;
    while (done < size && !stream->output->plain.first && !output_is_blocked(stream) &&
           !(stream->state & (STREAM_HANDSHAKING | STREAM_DEAD))) {
        size_t piece = SMALLER(size - done, BATCH_BYTES);
        int error = calls_of(stream)->send(stream->extras->filter_session, data + done, piece);
        if (!was_taken(loop, stream, error))
            break;
        done += piece;
        rota__output_send_now(loop, stream);
    }
    return done;
}

int rota__filter_emit(struct filter_link link, const char *data, size_t size)
{
    struct stream *stream = link.stream;
    if (stream->state & (STREAM_OUTPUT_DONE | STREAM_DEAD))
        return 0;
    struct output *output = rota__output_prepare(link.loop, stream);
    /* A peer that provokes replies from the filter, and reads none, meets the same limit. */
    if (output && output->wire.size > LARGER(stream->config->output_limit, 4 * BATCH_BYTES))
        return -ENOBUFS;
    return output && rota__segments_copy(link.loop, &output->wire, data, size) ? 0 : -ENOMEM;
}

static void stop_waiting(struct filter_link link, uint32_t news)
{
    struct stream *stream = link.stream;
    stream->state = (stream->state & ~STREAM_HANDSHAKING) | news;
    rota__stream_watch_deadlines(link.loop, stream);
    rota__output_resume(link.loop, stream);
    rota__stream_tell(link.loop, stream);
}

void rota__filter_ready(struct filter_link link)
{
    stop_waiting(link, STREAM_OPEN_DUE);
}

void rota__filter_resume(struct filter_link link)
{
    if (link.stream->state & STREAM_HANDSHAKING)
        stop_waiting(link, STREAM_OFFER_DUE);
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
    const struct stream *stream =
        (struct stream *)handle_find_any(handle.loop, &rota__stream_kind, handle.id);
    if (!stream)
        return stale_error(handle.loop);
    if (!(stream->state & STREAM_FILTERED) || calls_of(stream) != calls)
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
