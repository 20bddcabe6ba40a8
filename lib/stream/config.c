/* A stream's options. Streams share them, so that each pays only for a pointer. */
#include "base/options.h"
#include "stream/filter.h"
#include "stream/stream.h"

#include <string.h>

enum {
    DEFAULT_HIGH_WATER = 256 * 1024,
    DEFAULT_OUTPUT_LIMIT = 64 * 1024 * 1024,
    DEFAULT_INPUT_LIMIT = 16 * 1024 * 1024,
};

static void fill_in(struct stream_config *full, const rota_stream_options *given)
{
    memcpy(&full->options, given, sizeof *given);
    full->output_limit =
        OR_DEFAULT(given->output_limit, LARGER(DEFAULT_OUTPUT_LIMIT, given->high_water));
    /* The warning must come before the failure. */
    full->high_water =
        OR_DEFAULT(given->high_water, SMALLER(DEFAULT_HIGH_WATER, full->output_limit / 2));
    full->input_limit = OR_DEFAULT(given->input_limit, DEFAULT_INPUT_LIMIT);
    full->connect_timeout.ns = OR_DEFAULT(given->connect_timeout.ns, 30 * SECOND);
    full->write_timeout.ns = OR_DEFAULT(given->write_timeout.ns, 60 * SECOND);
    full->linger_timeout.ns = OR_DEFAULT(given->linger_timeout.ns, 5 * SECOND);
    full->idle_timeout.ns = OR_DEFAULT(given->idle_timeout.ns, NEVER);
}

static int check(const rota_stream_options *options)
{
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    bool negative = options->connect_timeout.ns < 0 || options->write_timeout.ns < 0 ||
                    options->linger_timeout.ns < 0 || options->idle_timeout.ns < 0;
    return negative || (options->filter && options->receive_fds) ? -EINVAL : 0;
}

int rota__stream_config(rota_loop *loop, const rota_stream_options *options,
                        struct stream_origin origin, struct stream_config **result)
{
    static const rota_stream_options defaults;
    options = options ? options : &defaults;
    void *state = NULL;
    int error = loop_check(loop);
    if (error || (error = check(options)) != 0 ||
        (error = rota__part_open(loop, &rota__stream_kind, &state)) != 0)
        return error;

    struct stream_config wanted;
    memset(&wanted, 0, sizeof wanted);
    fill_in(&wanted, options);
    wanted.origin = origin;

    struct stream_part *part = state;
    for (size_t i = 0; i < COUNT_OF(part->recent_configs); i++) {
        *result = part->recent_configs[i];
        if (*result && memcmp(*result, &wanted, offsetof(struct stream_config, references)) == 0) {
            (*result)->references++;
            return 0;
        }
    }
    *result = loop_alloc(loop, sizeof wanted);
    if (!*result)
        return -ENOMEM;
    wanted.references = 1;
    memcpy(*result, &wanted, sizeof wanted);
    part->recent_configs[part->next_config++ % COUNT_OF(part->recent_configs)] = *result;
    if (options->filter)
        options->filter->calls->retain(options->filter);
    return 0;
}

void rota__stream_config_release(rota_loop *loop, struct stream_config *config)
{
    if (--config->references)
        return;
    struct stream_part *part = part_state(loop, &rota__stream_kind);
    for (size_t i = 0; i < COUNT_OF(part->recent_configs); i++) {
        if (part->recent_configs[i] == config)
            part->recent_configs[i] = NULL;
    }
    if (config->options.filter)
        config->options.filter->calls->release(config->options.filter);
    loop_free(loop, config);
}

/* Offering again for any other change would spin a callback that makes it and consumes nothing. */
static bool same_reading(const rota_stream_options *a, const rota_stream_options *b)
{
    return a->on_data == b->on_data && a->on_end == b->on_end &&
           a->keep_reading == b->keep_reading && a->filter == b->filter;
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
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(loop);
    struct stream_config *old = stream->config;
    rota_stream_options given = options ? *options : (rota_stream_options){0};
    given.filter = OR_DEFAULT(given.filter, old->options.filter);
    bool new_filter = given.filter != old->options.filter;
    if ((new_filter && old->options.filter) || given.receive_fds != old->options.receive_fds)
        return -EINVAL;
    if (new_filter && stream->state & (STREAM_SHUTTING | STREAM_INPUT_ENDED))
        return -EPIPE;

    struct stream_config *config;
    int error = rota__stream_config(loop, &given, old->origin, &config);
    if (error)
        return error;
    if (new_filter && (error = rota__stream_add_filter(loop, stream, given.filter, NULL)) != 0) {
        rota__stream_config_release(loop, config);
        return error;
    }
    bool same_input = same_reading(&old->options, &config->options);
    /* A reader that was waiting for output to drain holds input back again if it must. */
    if (config->options.keep_reading && !old->options.keep_reading)
        stream->state &= ~STREAM_HELD;
    stream->config = config;
    rota__stream_config_release(loop, old);
    stream_note_traffic(loop, stream);
    rota__stream_watch_deadlines(loop, stream);
    if (!same_input)
        rota__stream_offer_soon(loop, stream);
    return 0;
}

int rota_stream_set_arg(rota_stream handle, void *arg)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    stream->arg = arg;
    return 0;
}
