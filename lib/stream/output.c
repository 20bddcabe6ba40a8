#include "stream/output.h"

#include "stream/budget.h"

static void mark_dirty(rota_loop *loop, struct output *output)
{
    if (output->dirty)
        return;
    output->dirty = true;
    fifo_append(&stream_part_of(loop)->dirty, &output->dirty_node);
    handle_hold(&output->stream->handle);
    rota__part_want_flush(loop, &rota__stream_kind);
}

struct output *rota__output_prepare(rota_loop *loop, struct stream *stream)
{
    ASSERT(stream->life != LIFE_CLOSED);
    struct output *output = stream->output;
    if (!output) {
        output = stream->output = loop_alloc(loop, sizeof *output);
        if (!output)
            return NULL;
        /* Member by member, since compilers clear a struct of this size with a slow `rep stos`. */
        output->wire = output->plain = output->sent = (struct segments){0};
        output->oversize = output->dropped = output->charged = 0;
        output->error = 0;
        output->owes_error = output->owes_drain = false;
        output->awaits_filter = output->awaits_retry = output->dirty = false;
        output->awaits_tokens = false;
        output->passed_fds = 0;
        output->stream = stream;
        output->send.base = (struct operation){.type = OPERATION_SEND};
        output->writable = (struct operation){.type = OPERATION_POLL};
    }
    mark_dirty(loop, output);
    return output;
}

void rota__output_schedule(rota_loop *loop, struct stream *stream)
{
    if (stream->output && stream->life != LIFE_CLOSED)
        mark_dirty(loop, stream->output);
}

static bool is_in_use(const struct stream *stream)
{
    const struct output *output = stream->output;
    /* A closed stream's holds the count of what went unsent. */
    return output->wire.first || output->plain.first || output->sent.first || output->dirty ||
           output->owes_drain || output->error || operation_is_active(&output->send.base) ||
           operation_is_active(&output->writable) || output_is_ending(stream) ||
           stream->life == LIFE_CLOSED;
}

void rota__output_tidy(rota_loop *loop, struct stream *stream)
{
    if (is_in_use(stream)) {
        budget_update(loop, stream);
        return;
    }
    budget_charge(loop, &stream->output->charged, 0);
    loop_free(loop, stream->output);
    stream->output = NULL;
}

/* An empty segment stands for bytes that were queued before it, so one that leads has been sent. */
static void finish_empty_segments(rota_loop *loop, struct output *output)
{
    rota__segments_consume(loop, &output->wire, 0, &output->sent);
    if (!output->wire.first)
        rota__segments_consume(loop, &output->plain, 0, &output->sent);
}

void rota__output_drop(rota_loop *loop, struct stream *stream, int status)
{
    struct output *output = stream->output;
    if (stream_is_established(stream))
        finish_empty_segments(loop, output);
    struct segments wire = output->wire, plain = output->plain;
    output->dropped += output_queued(stream);
    output->wire = output->plain = (struct segments){0};
    budget_recount(loop, stream);
    rota__segments_release(loop, &output->sent, 0);
    rota__segments_release(loop, &wire, status);
    rota__segments_release(loop, &plain, status);
}
