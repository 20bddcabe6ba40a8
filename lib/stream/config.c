#include "stream/config.h"

#include "base/options.h"
#include "stream/budget.h"
#include "stream/filter.h"

#include <string.h>

enum {
    DEFAULT_HIGH_WATER = 256 * 1024,
    DEFAULT_OUTPUT_LIMIT = 64 * 1024 * 1024,
    DEFAULT_INPUT_LIMIT = 16 * 1024 * 1024,
};

static int check(const rota_stream_options *options)
{
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    bool negative = options->connect_timeout.ns < 0 || options->write_timeout.ns < 0 ||
                    options->linger_timeout.ns < 0 || options->idle_timeout.ns < 0 ||
                    options->read_timeout.ns < 0;
    return negative || (options->filter && options->receive_fds) ? -EINVAL : 0;
}

/* Configs are compared as bytes, so their padding must be zero. */
static void fill_in(struct stream_config *config, const rota_stream_options *given,
                    struct stream_origin origin)
{
    const size_t gap = offsetof(rota_stream_options, receive_fds) + sizeof given->receive_fds;
    const size_t rest = offsetof(rota_stream_options, connect_timeout);
    memset(config, 0, sizeof *config);
    memcpy(&config->options, given, sizeof *given);
    memset((char *)&config->options + gap, 0, rest - gap);
    config->options.local_address = NULL; /* it is only lent to rota_connect() */
    config->origin = origin;
    config->output_limit =
        OR_DEFAULT(given->output_limit, LARGER(DEFAULT_OUTPUT_LIMIT, given->high_water));
    /* The warning must come before the failure. */
    config->high_water =
        OR_DEFAULT(given->high_water, SMALLER(DEFAULT_HIGH_WATER, config->output_limit / 2));
    config->input_limit = OR_DEFAULT(given->input_limit, DEFAULT_INPUT_LIMIT);
}

int rota__stream_config(rota_loop *loop, const rota_stream_options *options,
                        struct stream_origin origin, struct stream_config **result)
{
    static const rota_stream_options defaults;
    options = options ? options : &defaults;
    int error = loop_check(loop);
    if (error || (error = check(options)) != 0 ||
        (error = rota__part_open(loop, &rota__stream_kind, NULL)) != 0)
        return error;

    struct stream_config wanted;
    fill_in(&wanted, options, origin);
    struct config_cache *cache = &stream_part_of(loop)->configs;
    for (size_t i = 0; i < COUNT_OF(cache->recent); i++) {
        *result = cache->recent[i];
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
    cache->recent[cache->next++ % COUNT_OF(cache->recent)] = *result;
    budget_allow_for(loop, LARGER(wanted.input_limit, wanted.output_limit));
    if (options->filter)
        options->filter->calls->retain(options->filter);
    return 0;
}

void rota__stream_config_release(rota_loop *loop, struct stream_config *config)
{
    ASSERT(config->references > 0);
    if (--config->references)
        return;
    struct config_cache *cache = &stream_part_of(loop)->configs;
    for (size_t i = 0; i < COUNT_OF(cache->recent); i++) {
        if (cache->recent[i] == config)
            cache->recent[i] = NULL;
    }
    if (config->options.filter)
        config->options.filter->calls->release(config->options.filter);
    loop_free(loop, config);
}
