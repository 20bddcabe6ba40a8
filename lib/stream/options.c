/* Reading and changing an open stream's options. */
#include "base/options.h"
#include "async/loan.h"
#include "stream/deadline.h"
#include "stream/ending.h"
#include "stream/filtering.h"
#include "stream/flow.h"
#include "stream/output.h"

/* Offering again for any other change would spin a callback that makes it and consumes nothing. */
static bool has_same_consumer(const rota_stream_options *a, const rota_stream_options *b)
{
    return a->on_data == b->on_data && a->on_end == b->on_end;
}

int rota_stream_get_options(rota_stream handle, rota_stream_options *options)
{
    const struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    if (!options)
        return -EINVAL;
    *options = stream->config->options;
    return 0;
}

int rota_stream_set_options(rota_stream handle, const rota_stream_options *options)
{
    rota_loop *loop = handle.loop;
    rota__loans_put_back(loop); /* they may be the start of a handshake */
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(loop);
    struct stream_config *old = stream->config;
    rota_stream_options given = options ? *options : (rota_stream_options){0};
    given.filter = OR_DEFAULT(given.filter, old->options.filter);
    bool adds_filter = given.filter != old->options.filter;
    if ((adds_filter && old->options.filter) || given.receive_fds != old->options.receive_fds)
        return -EINVAL;
    /* The peer can bring this about, and must not gain a stream that carries on in plain text. */
    if (adds_filter && (stream->input_state != INPUT_FLOWING || output_error(stream))) {
        rota__stream_abort_after_output(loop, stream, -EPIPE);
        return -EPIPE;
    }
    if (adds_filter && stream->output_state != OUTPUT_OPEN)
        return -EPIPE;

    struct stream_config *config;
    int error = rota__stream_config(loop, &given, old->origin, &config);
    if (error)
        return error;
    if (adds_filter && (error = rota__filtering_add(loop, stream, given.filter, NULL)) != 0) {
        rota__stream_config_release(loop, config);
        return error;
    }
    bool same_consumer = has_same_consumer(&old->options, &config->options);
    bool same_read_timeout = old->options.read_timeout.ns == given.read_timeout.ns;
    stream->config = config;
    rota__stream_config_release(loop, old);

    deadline_restart(loop, stream, WAIT_TRAFFIC);
    if (!same_read_timeout)
        deadline_restart(loop, stream, WAIT_INPUT);
    rota__deadlines_update(loop, stream);
    rota__stream_update_backpressure(loop, stream);
    if (!same_consumer || adds_filter)
        rota__stream_offer_soon(loop, stream);
    return 0;
}

void *rota_stream_get_arg(rota_stream handle)
{
    const struct stream *stream = stream_find(handle);
    return stream ? stream->arg : NULL;
}

int rota_stream_set_arg(rota_stream handle, void *arg)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    stream->arg = arg;
    return 0;
}
