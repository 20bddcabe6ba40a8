/* Choosing and changing an end's options and its rate limit. */
#include "ends.h"

#include <stddef.h>
#include <string.h>

/* Only a stream that is stuck waits this long. */
#define LONG_TIMEOUT rota_seconds(20)

static bool is_short(rota_duration timeout)
{
    return timeout.ns < LONG_TIMEOUT.ns;
}

static rota_duration choose_timeout(void)
{
    return run.has_deadlines && one_in(6) ? rota_ms((int64_t)choose_size(60)) : rota_forever();
}

static size_t choose_limit(void)
{
    return run.has_limits && one_in(4) ? choose_size(LARGEST_WRITE) : 0;
}

static rota_stream_options random_options(const struct end *end)
{
    rota_stream_options options = {.receive_fds = end->receives_fds, .filter = end->filter};
    set_callbacks(end, &options);
    options.high_water = one_in(2) ? choose_size(LARGEST_WRITE) : 0;
    options.output_limit = choose_limit();
    options.input_limit = choose_limit();
    if (options.output_limit && !(options.high_water && options.high_water < options.output_limit))
        options.high_water = options.output_limit;
    options.keep_reading = must_keep_reading(end) || one_in(4);
    options.connect_timeout = choose_timeout();
    options.write_timeout = choose_timeout();
    /* A shared socket that is closing reads nothing, so it can deadlock with its peer. */
    if (rough && end->now.was_shared && !is_short(options.write_timeout))
        options.write_timeout = LONG_TIMEOUT;
    options.linger_timeout = choose_timeout();
    options.idle_timeout = choose_timeout();
    options.read_timeout = choose_timeout();
    return options;
}

static void note_options(struct stream_model *model, const rota_stream_options *options)
{
    model->options = *options;
    model->heard_at = rota_now(run.loop).ns;
    model->had_other_deadline |= is_short(options->connect_timeout) ||
                                 is_short(options->write_timeout) ||
                                 is_short(options->idle_timeout);
    model->had_deadline |= model->had_other_deadline || is_short(options->read_timeout);
}

rota_stream_options choose_options(struct end *end)
{
    rota_stream_options options = random_options(end);
    note_options(&end->now, &options);
    return options;
}

/* There is padding between the two parts. */
static bool are_same(const rota_stream_options *a, const rota_stream_options *b)
{
    const size_t first_size = offsetof(rota_stream_options, receive_fds) + sizeof a->receive_fds;
    const size_t second = offsetof(rota_stream_options, connect_timeout);
    return memcmp((const char *)a, (const char *)b, first_size) == 0 &&
           memcmp((const char *)a + second, (const char *)b + second, sizeof *a - second) == 0;
}

int change_options(struct end *end)
{
    rota_stream_options options;
    int result = rota_stream_get_options(end->now.stream, &options);
    if (result != 0)
        return result;
    EXPECT(are_same(&options, &end->now.options));
    if (one_in(2))
        options = random_options(end);
    else if (one_in(2))
        options.read_timeout = choose_timeout();
    options.keep_reading |= must_keep_reading(end);
    options.filter = end->filter;
    result = rota_stream_set_options(end->now.stream, &options);
    if (result == 0)
        note_options(&end->now, &options);
    else
        EXPECT(result == -EPIPE ? rough : !started(result));
    return result;
}

void limit_rate(struct end *end, struct end *sharer)
{
    rota_rate_limit limit = {0};
    rota_rate_limit_options options = {.read_rate = choose(3) << 22};
    options.write_rate = choose(3) << 22;
    options.read_burst = options.write_burst = choose(3) << 14;
    if (!one_in(4) && !started(rota_rate_limit_new(run.loop, &options, &limit)))
        return;
    rota_stream_set_rate_limit(end->now.stream, limit);
    rota_stream_set_rate_limit(sharer->now.stream, limit);
    end->now.throttled = sharer->now.throttled = true;
    if (one_in(2))
        rota_rate_limit_close(limit);
}
