/* Ending accepted streams, all together, when their server shuts down.
 *
 * A stream is told once the input that had arrived has been offered, however much follows it. That
 * input is with the backend, in the socket, or kept. So the stream first stops receiving, which
 * makes the backend hand its share over. It then receives as much as the socket holds, stops again,
 * and waits until what it keeps has been offered. */
#include "stream/dismiss.h"

#include "core/callback.h"
#include "os/system.h"
#include "stream/ending.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/kept.h"
#include "stream/send.h"

/* How much of the loop's time an async function may have without reading any of that input. It may
 * be in the middle of a long reply, but it may as well be sending an endless feed. */
#define READER_PATIENCE (256 * SLICE)

enum dismissal_stage { EMPTYING_BACKEND, EMPTYING_SOCKET, OFFERING_KEPT };

struct dismissal {
    struct stream_hook hook;
    struct stream *stream;
    rota_immediate next_look;
    enum dismissal_stage stage;
    size_t least_backlog; /* the fewest bytes that have been left to offer */
    int64_t time_unread;  /* that the reader could have used since that last fell */
    int64_t fair_share;   /* the part's, at the last look */
};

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

static bool is_untold(const struct stream *stream)
{
    return stream_is_live(stream) && !stream->dismissed;
}

/* A stream that is opening, perhaps for the second time, is told after it has. */
static void tell(rota_loop *loop, struct stream *stream)
{
    if (!is_untold(stream) || stream->holds & HOLD_OPENING)
        return;
    stream->dismissed = true;
    CALL_BACK(loop, "server shutdown", stream->config->options.on_server_shutdown,
              stream_handle(loop, stream), stream->arg);
}

static void stop_receiving(rota_loop *loop, struct stream *stream, bool stops)
{
    stream->holds = (uint8_t)((stream->holds & ~HOLD_DISMISSAL) | (stops ? HOLD_DISMISSAL : 0));
    rota__stream_update_receiving(loop, stream);
}

/* Whether the program has chosen not to be offered input. */
static bool declines_input(const struct stream *stream)
{
    return stream->holds & (HOLD_OPENING | HOLD_PAUSED | HOLD_BACKPRESSURE) ||
           !(stream_has_consumer(stream) || stream->extras->is_awaited);
}

/* A turn counts as a slice, unless streams are taking turns and so each gets only a part of it. */
static bool has_lost_patience(const rota_loop *loop, struct dismissal *dismissal)
{
    const struct stream *stream = dismissal->stream;
    int64_t share = stream_part_of(loop)->fair_share - dismissal->fair_share;
    dismissal->fair_share += share;
    size_t backlog = kept_bytes(stream->kept).size + stream->extras->unread;
    if (dismissal->stage == EMPTYING_BACKEND)
        return false;
    if (backlog < dismissal->least_backlog) {
        dismissal->least_backlog = backlog;
        dismissal->time_unread = 0;
    } else if (!(stream->holds & HOLD_ROTATION)) {
        dismissal->time_unread += loop->backlogged ? SMALLER(share, SLICE) : SLICE;
    }
    return dismissal->time_unread >= READER_PATIENCE;
}

/* Moves on through the stages, and returns whether they are over. */
static bool has_offered_all(rota_loop *loop, struct dismissal *dismissal)
{
    struct stream *stream = dismissal->stream;
    struct stream_extras *extras = stream->extras;
    /* A filter that needs input to go on sending keeps the stream receiving. */
    if (dismissal->stage == EMPTYING_BACKEND &&
        (!operation_is_active(&stream->receive) || operation_is_wanted(&stream->receive))) {
        dismissal->stage = EMPTYING_SOCKET;
        extras->unread = (uint32_t)rota__unread_size(stream->receive.fd);
        if (extras->unread)
            stream->holds &= (uint8_t)~HOLD_THROTTLED;
    }
    if (dismissal->stage == EMPTYING_SOCKET) {
        if (extras->unread == 0 || stream->socket_ended)
            dismissal->stage = OFFERING_KEPT;
        stop_receiving(loop, stream, dismissal->stage == OFFERING_KEPT);
    }
    return dismissal->stage == OFFERING_KEPT && !(stream->due & DUE_OFFER) &&
           !(stream->holds & HOLD_READER && stream->kept);
}

/* An immediate that is started from another runs in the next turn, after its poll. */
static void tell_after_input(rota_loop *loop, void *arg)
{
    struct dismissal *dismissal = arg;
    struct stream *stream = dismissal->stream;
    if (is_untold(stream) && !declines_input(stream) && !has_offered_all(loop, dismissal) &&
        !has_lost_patience(loop, dismissal) &&
        rota_immediate_start(loop, tell_after_input, dismissal, &dismissal->next_look) == 0)
        return;
    rota__stream_remove_hook(loop, stream, &dismissal->hook);
    loop_free(loop, dismissal);
    stop_receiving(loop, stream, false);
    tell(loop, stream);
}

static void forget_dismissal(rota_loop *loop, struct stream_hook *hook, int status)
{
    (void)status;
    struct dismissal *dismissal = CONTAINER_OF(hook, struct dismissal, hook);
    rota_immediate_cancel(dismissal->next_look);
    loop_free(loop, dismissal);
}

static const struct stream_hook_calls dismissal_calls = {.closed = forget_dismissal};

/* For a stream that has extras. Returns false if memory has run out. */
static bool await_input(rota_loop *loop, struct stream *stream)
{
    struct dismissal *dismissal = loop_alloc(loop, sizeof *dismissal);
    if (!dismissal)
        return false;
    *dismissal = (struct dismissal){{&dismissal_calls},
                                    stream,
                                    .least_backlog = SIZE_MAX,
                                    .fair_share = stream_part_of(loop)->fair_share};
    if (rota_immediate_start(loop, tell_after_input, dismissal, &dismissal->next_look) < 0) {
        loop_free(loop, dismissal);
        return false;
    }
    rota__stream_add_hook(loop, stream, &dismissal->hook);
    stop_receiving(loop, stream, true);
    return true;
}

void rota__stream_dismiss(rota_loop *loop, struct stream *stream)
{
    bool is_opening = stream->holds & HOLD_OPENING;
    if (!is_untold(stream) || (!is_opening && !stream->config->options.on_server_shutdown))
        return;
    struct stream_extras *extras = rota__stream_extras(loop, stream);
    if (!extras && is_opening) {
        rota__stream_close(loop, stream);
        return;
    }
    if (extras)
        extras->owes_dismissal = true;
    if (is_opening || rota__stream_find_hook(stream, &dismissal_calls))
        return;
    if (!extras || !await_input(loop, stream))
        tell(loop, stream);
}

void rota__streams_dismiss(rota_loop *loop, const struct stream_origin *origin)
{
    if (!origin && rota__part_open(loop, &rota__stream_kind, NULL) == 0)
        stream_part_of(loop)->dismisses_all = true;
    for_each_accepted(loop, origin, rota__stream_dismiss);
}

static void hear_last_words(rota_loop *loop, struct stream *stream)
{
    tell(loop, stream);
    rota__stream_send_now(loop, stream);
}

void rota__streams_tell_now(rota_loop *loop, const struct stream_origin *origin)
{
    for_each_accepted(loop, origin, hear_last_words);
}

static void time_out(rota_loop *loop, struct stream *stream)
{
    hear_last_words(loop, stream);
    rota__stream_close_now(loop, stream, -ETIMEDOUT);
}

void rota__streams_time_out(rota_loop *loop, const struct stream_origin *origin)
{
    for_each_accepted(loop, origin, time_out);
}
