/* Ending accepted streams, all together, when their server shuts down. */
#include "stream/dismiss.h"

#include "core/callback.h"
#include "os/system.h"
#include "stream/ending.h"

/* So that a peer that keeps sending is told all the same. */
enum { MOST_POLLS_BEFORE_DISMISSAL = 100 };

static bool comes_from(const struct stream *stream, const struct stream_origin *origin)
{
    const struct stream_origin *own = &stream->config->origin;
    return stream_is_accepted(stream) &&
           (!origin || (own->calls == origin->calls && own->id == origin->id));
}

static void for_each_accepted(rota_loop *loop, const struct stream_origin *origin,
                              void (*visit)(rota_loop *loop, struct stream *stream))
{
    struct part *streams = part_find(loop, &rota__stream_kind);
    if (!streams)
        return;
    struct stream *stream;
    SLAB_FOR_EACH (&streams->handles, index, stream) {
        if (comes_from(stream, origin))
            visit(loop, stream);
    }
}

static void tell(rota_loop *loop, struct stream *stream)
{
    rota_stream_fn *callback = stream->config->options.on_server_shutdown;
    if (!callback || !stream_is_live(stream) || stream->dismissed)
        return;
    stream->dismissed = true;
    CALL_BACK(loop, "server shutdown", callback, stream_handle(loop, stream), stream->arg);
}

void rota__stream_dismiss(rota_loop *loop, struct stream *stream)
{
    if (!(stream->holds & HOLD_OPENING))
        tell(loop, stream);
    else if (rota__stream_extras(loop, stream))
        stream->extras->owes_dismissal = true;
    else
        rota__stream_close(loop, stream);
}

static void dismiss_and_release(rota_loop *loop, void *arg)
{
    struct stream *stream = arg;
    rota__stream_dismiss(loop, stream);
    rota__handle_release(loop, &stream->handle);
}

/* One poll may not bring all that has arrived: its batch and its buffers are bounded. */
static bool has_input_to_come(const struct stream *stream)
{
    return stream_may_offer(stream) && operation_is_wanted(&stream->receive) &&
           rota__unread_size(stream->receive.fd) > 0;
}

/* An immediate that is started from another runs in the next turn, after its poll. */
static void wait_one_more_turn(rota_loop *loop, void *arg)
{
    struct stream *stream = arg;
    unsigned polls = stream->extras->dismissal_polls++;
    bool waits = polls == 0 || (polls < MOST_POLLS_BEFORE_DISMISSAL && has_input_to_come(stream));
    if (!waits || rota_immediate_start(loop, wait_one_more_turn, stream, NULL) != 0)
        dismiss_and_release(loop, stream);
}

void rota__stream_dismiss_after_poll(rota_loop *loop, struct stream *stream)
{
    stream->extras->owes_dismissal = false;
    stream->extras->dismissal_polls = 0;
    handle_hold(&stream->handle);
    if (rota_immediate_start(loop, wait_one_more_turn, stream, NULL) != 0)
        dismiss_and_release(loop, stream);
}

void rota__streams_dismiss(rota_loop *loop, const struct stream_origin *origin)
{
    if (!origin && rota__part_open(loop, &rota__stream_kind, NULL) == 0)
        stream_part_of(loop)->dismisses_all = true;
    for_each_accepted(loop, origin, rota__stream_dismiss);
}

static void time_out(rota_loop *loop, struct stream *stream)
{
    rota__stream_close_now(loop, stream, -ETIMEDOUT);
}

void rota__streams_time_out(rota_loop *loop, const struct stream_origin *origin)
{
    for_each_accepted(loop, origin, time_out);
}
