/* What a filter calls; see filter.h. */
#include "stream/filtering.h"
#include "stream/flow.h"
#include "stream/notify.h"
#include "stream/offer.h"
#include "stream/output.h"

int rota__filter_emit(struct filter_link link, const char *data, size_t size)
{
    struct stream *stream = link.stream;
    if (stream->output_state >= OUTPUT_ENDED || stream->life == LIFE_CLOSED)
        return 0;
    stream->extras->awaits_answer = true;
    struct output *output = rota__output_prepare(link.loop, stream);
    /* A peer that provokes replies from the filter, and reads none, meets the output limit. What
     * was written before the filter was added does not count. */
    size_t limit = LARGER(stream->config->output_limit, 4 * FILTER_BATCH);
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
    if (!stream_has_filter(stream) || filter_calls_of(stream) != calls)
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
