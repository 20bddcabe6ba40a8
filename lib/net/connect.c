/* Connecting a stream. */
#include "base/options.h"
#include "net/dial.h"
#include "net/names/names.h"
#include "net/names/race.h"
#include "stream/deadline.h"
#include "stream/stream.h"

#define DEFAULT_CONNECT_TIMEOUT (30 * SECOND)

int rota_connect(rota_loop *loop, const char *text, const rota_stream_options *options, void *arg,
                 rota_stream *result)
{
    rota_address address, local = {0};
    struct host_and_port parts;
    struct stream_config *config;
    int error = rota__address_parse(text, &address, &parts);
    bool by_name = error == -ROTA_ENOHOST || (!error && rota__is_localhost(parts.host));
    if (by_name)
        error = 0;
    if (!error && options && options->local_address)
        error = rota__address_parse_local(options->local_address, &local);
    if (!error)
        error = rota__stream_config(loop, options, (struct stream_origin){0}, &config);
    if (error)
        return error;
    struct stream *stream;
    error = rota__stream_new(loop, config, parts.host[0] ? parts.host : NULL, arg, &stream);
    rota__stream_config_release(loop, config);
    if (error)
        return error;
    error = by_name ? rota__race_start(loop, stream, &parts, &local)
                    : rota__dial(loop, stream, &address, &local, NULL);
    if (error) {
        rota__stream_discard(loop, stream);
        return error;
    }
    int64_t timeout = stream->config->options.connect_timeout.ns;
    rota__deadlines_await_open(loop, stream, OR_DEFAULT(timeout, DEFAULT_CONNECT_TIMEOUT));
    if (result)
        *result = stream_handle(loop, stream);
    return 0;
}
