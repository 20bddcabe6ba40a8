/* Streams in the statistics, and in the list of what keeps a loop alive. */
#include "core/culprit.h"
#include "os/sockaddr.h"
#include "stream/kept.h"
#include "stream/output.h"
#include "stream/stream.h"

static const char *condition(const struct stream *stream)
{
    if (!stream_is_established(stream))
        return stream->transport == TRANSPORT_CONNECTING ? "connecting" : "shaking hands";
    if (stream->input_state == INPUT_TOLD)
        return "open for output";
    return stream->holds & HOLD_PAUSED ? "paused" : "open";
}

void rota__stream_describe(struct handle *handle, struct listing *listing)
{
    const struct stream *stream = (struct stream *)handle;
    const rota_stream_options *options = &stream->config->options;
    rota_address peer;
    bool has_peer = rota__address_of_socket(stream->receive.fd, true, &peer) == 0;
    rota__listing_add(listing, "stream",
                      options->on_data ? (any_fn *)options->on_data : (any_fn *)options->on_close,
                      "on fd %d, %s, %zu bytes queued%s%s", stream_public_fd(stream),
                      condition(stream), output_queued(stream), has_peer ? ", to " : "",
                      has_peer ? rota_address_format(&peer).text : "");
}

void rota__stream_tally(rota_loop *loop, void *state, rota_stats *stats)
{
    (void)state;
    const struct stream *stream;
    SLAB_FOR_EACH (&part_find(loop, &rota__stream_kind)->handles, index, stream) {
        stats->output_bytes += output_queued(stream);
        stats->input_bytes += kept_bytes(stream->kept).size;
    }
}
