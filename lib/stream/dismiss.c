/* Ending accepted streams, all together, when their server shuts down. */
#include "stream/dismiss.h"

#include "async/function.h"
#include "core/callback.h"
#include "os/system.h"
#include "stream/ending.h"
#include "stream/kept.h"
#include "stream/send.h"

/* A poll that leaves events behind has delivered at least the oldest of this many operations. */
enum { OPERATIONS_PER_POLL = 1024 };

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

static void begin_stage(struct stream_extras *extras, enum dismissal stage)
{
    extras->dismissal = stage;
    extras->dismissal_polls = 0;
}

/* A function that has given way in the middle of a reply has yet to ask for the next request. One
 * that goes on for this many slices without reading is taken to be sending an endless feed. */
static bool is_between_requests(const rota_loop *loop, const struct stream *stream)
{
    enum { LONGEST_REPLY = 256 };
    struct stream_extras *extras = stream->extras;
    if (extras->reply_slices >= LONGEST_REPLY || extras->writer_waits)
        return extras->reply_slices < LONGEST_REPLY;
    /* Any function that is held back, or that writes to another stream, may be this one's. It may
     * as well not be, so each poll counts as a slice. */
    if (!stream_part_of(loop)->waiting_writers && !rota__any_function_is_held_back(loop))
        return false;
    extras->reply_slices++;
    return true;
}

/* Input is in the socket, with the backend, or kept. The backend's comes first, and cannot be
 * counted, so it is given some polls to arrive. The socket's is counted from then on. A count that
 * those polls have made too high is put right once the socket is found empty; the backend may have
 * just emptied it, and so is given its polls again. */
static bool has_input_to_come(const rota_loop *loop, struct stream *stream)
{
    struct stream_extras *extras = stream->extras;
    if (extras->dismissal == DISMISSAL_AWAITS_POLL) {
        begin_stage(extras, DISMISSAL_AWAITS_BACKEND);
        return true;
    }
    if (extras->dismissal == DISMISSAL_AWAITS_BACKEND) {
        if (loop->backend->left_some &&
            extras->dismissal_polls++ < loop->operations / OPERATIONS_PER_POLL)
            return true;
        begin_stage(extras, DISMISSAL_COUNTS_UNREAD);
    }
    uint32_t polls = extras->dismissal_polls++;
    bool will_read = stream->holds & HOLD_ROTATION || is_between_requests(loop, stream);
    unsigned own_holds = HOLD_ROTATION | HOLD_THROTTLED | (will_read ? HOLD_READER : 0);
    if (stream->holds & ~own_holds || !stream_has_consumer(stream))
        return false;
    if (stream->due & DUE_OFFER || (stream->holds & HOLD_READER && stream->kept))
        return true;
    if (extras->unread == 0 || stream->socket_ended || stream->holds & HOLD_THROTTLED)
        return false;
    bool is_time_to_look = (polls & (polls - 1)) == 0;
    if (is_time_to_look && rota__unread_size(stream->receive.fd) == 0) {
        extras->unread = 0;
        begin_stage(extras, DISMISSAL_AWAITS_BACKEND);
    }
    return true;
}

/* An immediate that is started from another runs in the next turn, after its poll. */
static void tell_after_input(rota_loop *loop, void *arg)
{
    struct stream *stream = arg;
    if (is_untold(stream) && has_input_to_come(loop, stream) &&
        rota_immediate_start(loop, tell_after_input, stream, NULL) == 0)
        return;
    begin_stage(stream->extras, DISMISSAL_NONE);
    tell(loop, stream);
    rota__handle_release(loop, &stream->handle);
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
    if (is_opening || (extras && extras->dismissal != DISMISSAL_NONE))
        return;
    if (extras && rota_immediate_start(loop, tell_after_input, stream, NULL) == 0) {
        begin_stage(extras, DISMISSAL_AWAITS_POLL);
        extras->unread = (uint32_t)rota__unread_size(stream->receive.fd);
        handle_hold(&stream->handle);
    } else {
        tell(loop, stream);
    }
}

void rota__streams_dismiss(rota_loop *loop, const struct stream_origin *origin)
{
    if (!origin && rota__part_open(loop, &rota__stream_kind, NULL) == 0)
        stream_part_of(loop)->dismisses_all = true;
    for_each_accepted(loop, origin, rota__stream_dismiss);
}

/* However short the timeout, a stream gets to say its last words. */
static void time_out(rota_loop *loop, struct stream *stream)
{
    tell(loop, stream);
    rota__stream_send_now(loop, stream);
    rota__stream_close_now(loop, stream, -ETIMEDOUT);
}

void rota__streams_time_out(rota_loop *loop, const struct stream_origin *origin)
{
    for_each_accepted(loop, origin, time_out);
}
