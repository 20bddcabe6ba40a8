/* Piping one end into another. */
#include "ends.h"

static void on_piped(rota_loop *loop, int status, void *arg)
{
    (void)loop;
    struct end *source = arg;
    called_back();
    EXPECT(source->piping && (rough || status == 0));
    source->piping = false;
    source->pipe_status = status;
    react();
}

/* The model can follow a pipe only into a run of the pattern that has yet to begin. */
static bool can_be_sink(const struct end *end)
{
    return !end->written && !end->source && !end->pinned && !end->shut && !end->later_filter;
}

static bool can_be_source(const struct end *end)
{
    return !end->piped && !end->now.taken_over && !end->reading && !end->later_filter &&
           !end->peer->now.detaching;
}

void start_pipe(struct end *source, struct end *sink)
{
    if (!can_be_source(source) || !can_be_sink(sink) || sink == source->peer)
        return;
    bool are_live = is_live(source) && is_live(sink);
    int result = rota_stream_pipe(source->now.stream, sink->now.stream, on_piped, source);
    EXPECT(are_live ? result == 0 || rough : result < 0);
    if (result != 0)
        return;
    source->piped = source->piping = source->peer->pinned = true;
    source->now.backlog = 0;
    sink->now.may_drain = true;
    sink->source = source;
    sink->skipped = source->consumed;
    sink->start = source->peer->start + source->consumed;
}
