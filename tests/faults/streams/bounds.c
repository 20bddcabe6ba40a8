/* The bounds on what streams hold, and for how long. No public call reports memory, so this file
 * alone looks inside a stream. It counts the bytes itself, rather than trust the budget's sums. */
#include "ends.h"
#include "stream/kept.h"
#include "stream/output.h"

/* NULL if the end has none, or its memory is about to be freed. */
static const struct stream *stream_of(const struct end *end)
{
    const struct stream *stream = end->now.exists ? stream_find_any(end->now.stream) : NULL;
    return stream && stream->life != LIFE_CLOSED ? stream : NULL;
}

static size_t bytes_of_kind(const struct segments *queue, enum segment_kind kind)
{
    size_t size = 0;
    for (const struct segment *segment = queue->first; segment;
         segment = (const struct segment *)segment->span.next)
        size += segment->kind == kind ? segment->span.size : 0;
    return size;
}

void check_output_limit(const struct end *end)
{
    const struct stream *stream = stream_of(end);
    size_t limit = end->now.options.output_limit;
    if (!limit || !stream || !stream->output || stream->output->error)
        return;
    const struct segments *queue = end->filter ? &stream->output->plain : &stream->output->wire;
    size_t held = bytes_of_kind(queue, SEGMENT_COPY) + bytes_of_kind(queue, SEGMENT_REFERENCE);
    /* One write may pass the limit, and a piece of a file may have been loaded. */
    EXPECT(held <= limit + end->largest_write + FILE_PIECE && "output_limit holds");
}

void check_backlog(struct end *end)
{
    const struct stream *stream = stream_of(end);
    if (!stream || !end->now.backlog)
        return;
    size_t kept = kept_bytes(stream->kept).size;
    EXPECT(kept <= end->now.backlog && "nothing is received while a backlog waits");
    end->now.backlog = kept;
}

/* What the kernel had already taken in may arrive after a pause, so the count starts after that. */
static void watch_backlog(struct end *end, const struct stream *stream)
{
    check_backlog(end);
    if (end->now.paused && end->now.opened && !end->reading && !end->piped &&
        !operation_is_active(&stream->receive))
        end->now.backlog = kept_bytes(stream->kept).size;
}

void check_bounds_between_steps(void)
{
    size_t held = 0;
    for (struct end *end = ends; end < ends + end_count; end++) {
        const struct stream *stream = stream_of(end);
        if (!stream)
            continue;
        watch_backlog(end, stream);
        held += kept_bytes(stream->kept).size;
        if (stream->output)
            held += bytes_of_kind(&stream->output->wire, SEGMENT_COPY) +
                    bytes_of_kind(&stream->output->plain, SEGMENT_COPY);
    }
    EXPECT((!run.buffer_limit || held <= run.buffer_limit) && "buffer_limit holds");
}

/* Whether the model knows of every moment from which the end's read_timeout starts afresh. */
static bool is_plainly_reading(const struct end *end)
{
    const struct stream_model *now = &end->now;
    return is_live(end) && wants_input(end) && !end->ended && !end->filter && !end->piped &&
           !now->taken_over && !now->throttled && !now->pressed && !now->may_drain;
}

void check_read_timeouts(void)
{
    for (const struct end *end = ends; end < ends + end_count; end++) {
        int64_t silence = run.step_began - end->now.heard_at;
        /* Without memory, the judgement is put off. */
        if (is_plainly_reading(end) && !run.starved)
            EXPECT(silence <= end->now.options.read_timeout.ns && "read_timeout passes");
    }
}
