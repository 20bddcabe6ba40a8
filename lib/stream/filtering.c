#include "stream/filtering.h"

#include "stream/deadline.h"
#include "stream/flow.h"
#include "stream/output.h"

static void start_deadline(rota_loop *loop, struct stream *stream)
{
    rota_duration timeout =
        filter_calls_of(stream)->handshake_timeout(stream->extras->filter_session);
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
    start_deadline(loop, stream);
    if (stream->life == LIFE_CLOSED)
        return 0;
    return filter_calls_of(stream)->start(stream->extras->filter_session);
}

int rota__filtering_receive(struct stream *stream, const char *data, size_t size)
{
    bool is_wanted = stream_is_live(stream) || stream_awaits_filter(stream);
    if (!is_wanted || stream->life == LIFE_CLOSED || stream->input_state != INPUT_FLOWING)
        return 0;
    return filter_calls_of(stream)->receive(stream->extras->filter_session, data, size);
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
        output->wire.size >= FILTER_BATCH / 2)
        return;
    for (size_t taken = 0; plain->first && taken < FILTER_BATCH;) {
        bool is_file = plain->first->kind == SEGMENT_FILE && plain->first->span.size > 0;
        int error = is_file ? rota__segments_load_file(loop, plain) : 0;
        if (error) {
            rota__stream_close_now(loop, stream, error);
            return;
        }
        struct span front = plain->first->span;
        size_t size = SMALLER(front.size, FILTER_BATCH);
        if (size &&
            !was_taken(loop, stream, filter_calls_of(stream)->send(session, front.data, size)))
            return;
        /* A release callback follows its bytes along the wire. */
        rota__segments_consume(loop, plain, size, &output->wire);
        taken += size;
    }
    if (!plain->first && stream->output_state == OUTPUT_ENDING &&
        was_taken(loop, stream, filter_calls_of(stream)->shutdown(session)))
        rota__stream_set_output(stream, OUTPUT_SEALED);
}

const char *rota__filtering_explain(const struct stream *stream)
{
    const char *reason = filter_calls_of(stream)->explain(stream->extras->filter_session);
    return reason ? reason : rota_strerror(stream->status);
}

void rota__filtering_free(struct stream *stream)
{
    if (stream->extras->filter_session)
        filter_calls_of(stream)->close(stream->extras->filter_session);
}
