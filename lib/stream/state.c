#include "stream/state.h"

#include "stream/budget.h"
#include "stream/hook.h"

void rota__stream_set_life(rota_loop *loop, struct stream *stream, enum stream_life life)
{
    ASSERT(life > stream->life);
    bool was_live = stream_is_live(stream);
    stream->life = (uint8_t)life;
    /* Between the two, the stream holds its own handle, which puts off the close phase. */
    if (was_live && life > LIFE_OPEN) {
        handle_hold(&stream->handle);
        rota__handle_close(loop, &stream->handle);
    }
    if (life == LIFE_CLOSED)
        rota__handle_release(loop, &stream->handle);
}

void rota__stream_set_transport(struct stream *stream, enum stream_transport transport)
{
    ASSERT(transport > stream->transport);
    stream->transport = (uint8_t)transport;
    if (transport == TRANSPORT_HANDSHAKING) {
        stream->holds |= HOLD_OPENING;
        stream_take_due(stream, DUE_OPEN);
        stream->due |= DUE_HANDSHAKE;
    } else {
        stream->due |= DUE_OPEN;
    }
}

void rota__stream_set_input(struct stream *stream, enum stream_input state)
{
    ASSERT(state > stream->input_state);
    stream->input_state = (uint8_t)state;
    if (state == INPUT_ENDED)
        stream->due |= DUE_END;
}

void rota__stream_set_output(struct stream *stream, enum stream_output state)
{
    ASSERT(state > stream->output_state);
    stream->output_state = (uint8_t)state;
}

void rota__stream_close_now(rota_loop *loop, struct stream *stream, int status)
{
    if (stream->life == LIFE_CLOSED)
        return;
    ASSERT(status <= 0 && status > INT16_MIN);
    if (!status)
        status = stream->status ? stream->status : output_error(stream);
    /* What made it abort stands, unless the program or the loop cuts that short. */
    if (stream->life != LIFE_ABORTING || status == -ECANCELED || status == -ECONNABORTED)
        stream->status = (int16_t)status;
    rota__operation_stop(loop, &stream->receive, &stream->handle);
    if (stream->output)
        rota__operation_stop(loop, &stream->output->writable, &stream->handle);
    rota__stream_set_life(loop, stream, LIFE_CLOSED);
    hooks_note_input_stopped(loop, stream);
    budget_recount(loop, stream);
}

struct stream_extras *rota__stream_extras(rota_loop *loop, struct stream *stream)
{
    if (!stream->extras && (stream->extras = loop_alloc(loop, sizeof *stream->extras)) != NULL)
        *stream->extras = (struct stream_extras){.adopted_fd = -1};
    return stream->extras;
}
