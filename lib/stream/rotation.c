#include "stream/rotation.h"

#include "stream/kept.h"

/* Whether it has used up a slice, or would if its messages are like the last. */
static bool is_deep(const struct pace *pace, const struct stream *stream)
{
    if (pace->served == stream)
        return pace->must_give_way;
    if (pace->runner != stream || pace->step_size == 0)
        return false;
    return (int64_t)(kept_bytes(stream->kept).size / pace->step_size) * pace->typical > SLICE;
}

/* A handshake that is answering us has had most of its work, and finishes before others begin. */
static enum rotation rotation_for(const rota_loop *loop, struct stream *stream, bool is_writer)
{
    if (stream->transport != TRANSPORT_HANDSHAKING || is_writer)
        return is_deep(&loop->pace, stream) ? ROTATION_DEEP : ROTATION_SHALLOW;
    bool is_answering = stream->extras->awaits_answer;
    stream->extras->awaits_answer = false;
    return is_answering ? ROTATION_ANSWERS : ROTATION_HANDSHAKES;
}

void rota__stream_note_debt(rota_loop *loop, struct stream *stream, int debt)
{
    struct pace *pace = &loop->pace;
    if (pace->served)
        return;
    bool is_late = batch_length(pace) >= SLICE;
    /* Everyone waits for every long batch, so it must not take many to learn who is busy. */
    if (is_late && pace_steps_are_dear(pace))
        debt = LARGER(debt, SMALLER(2 * debt, ticks_in(SHORT_RUN)));
    stream_set_debt(pace, stream, debt);
    if (debt >= ticks_in(SHORT_RUN) && (is_late || loop->backlogged)) {
        pace->runner = stream;
        pace->must_give_way = true;
        pace->step_size = 0;
    }
}

static bool add_entry(rota_loop *loop, struct stream *stream, bool is_writer)
{
    struct rotation_entry *entry = loop_alloc(loop, sizeof *entry);
    if (!entry)
        return false;
    entry->id = handle_id(&stream->handle);
    entry->since = loop->pace.read_at;
    entry->first_turn = loop->meter.turns + !stream->kept;
    entry->is_writer = is_writer;
    struct stream_part *part = stream_part_of(loop);
    entry->fair_share = part->fair_share;
    part->waiting++;
    fifo_append(&part->rotations[rotation_for(loop, stream, is_writer)], &entry->node);
    loop->backlogged = part_find(loop, &rota__stream_kind);
    return true;
}

bool rota__stream_join_rotation(rota_loop *loop, struct stream *stream)
{
    if (!(stream->holds & HOLD_ROTATION) && add_entry(loop, stream, false))
        stream->holds |= HOLD_ROTATION;
    return stream->holds & HOLD_ROTATION;
}

bool rota__stream_queue_writer(rota_loop *loop, struct stream *stream)
{
    if (!stream->extras->writer_waits)
        stream->extras->writer_waits = add_entry(loop, stream, true);
    return stream->extras->writer_waits;
}

void rota__streams_drop_rotations(rota_loop *loop, void *state)
{
    struct stream_part *part = state;
    for (enum rotation rotation = 0; rotation < ROTATIONS; rotation++) {
        for (struct fifo_node *node; (node = fifo_take_first(&part->rotations[rotation])) != NULL;)
            loop_free(loop, CONTAINER_OF(node, struct rotation_entry, node));
    }
}
