/* A stream's life, from opening to its close callback. */
#include "stream/stream.h"

#include "core/callback.h"
#include "core/timer.h"
#include "os/system.h"
#include "stream/filter.h"
#include "stream/output.h"

#include <unistd.h>

struct stream_extras *rota__stream_extras(rota_loop *loop, struct stream *stream)
{
    if (!stream->extras && (stream->extras = loop_alloc(loop, sizeof *stream->extras)) != NULL)
        *stream->extras = (struct stream_extras){.last_traffic = loop_now(loop)};
    return stream->extras;
}

static void free_parts(rota_loop *loop, struct stream *stream)
{
    if (stream->extras) {
        rota_timer_cancel(stream->extras->alarm);
        rota__stream_drop_fds(loop, stream);
        if (stream->extras->filter_session)
            stream->config->options.filter->calls->close(stream->extras->filter_session);
    }
    loop_free(loop, stream->extras);
    loop_free(loop, stream->input);
    rota__stream_config_release(loop, stream->config);
}

void rota__stream_discard(rota_loop *loop, struct stream *stream)
{
    free_parts(loop, stream);
    rota__handle_discard(loop, &stream->handle);
}

int rota__stream_new(rota_loop *loop, struct stream_config *config, uint32_t state,
                     const char *host, void *arg, struct stream **result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &rota__stream_kind, &handle);
    if (error)
        return error;
    struct stream *stream = (struct stream *)handle;
    stream->state = state | STREAM_CONNECTING;
    stream->config = config;
    config->references++;
    stream->arg = arg;
    stream->receive = (struct operation){
        .complete = rota__stream_received,
        .fd = -1,
        .type = OPERATION_RECEIVE,
        .flags = ROTA_READABLE | (config->options.receive_fds ? OPERATION_PASSES_FDS : 0),
    };
    if (config->options.filter)
        error = rota__stream_add_filter(loop, stream, config->options.filter, host);
    if (error)
        rota__stream_discard(loop, stream);
    else
        *result = stream;
    return error;
}

void rota__stream_open(rota_loop *loop, struct stream *stream, int fd)
{
    stream->receive.fd = fd;
    stream->state &= ~STREAM_CONNECTING;
    stream->state |= stream->state & STREAM_FILTERED ? STREAM_FILTER_DUE : STREAM_OPEN_DUE;
    stream_note_traffic(loop, stream);
    if (stream->state & STREAM_OPEN_DUE) {
        rota__stream_watch_deadlines(loop, stream);
        rota__output_resume(loop, stream);
    }
}

int rota__stream_attach(rota_loop *loop, struct stream *stream, struct stream_hook *hook)
{
    struct stream_extras *extras = rota__stream_extras(loop, stream);
    if (!extras)
        return -ENOMEM;
    if (hook->calls->data && extras->reader)
        return -EBUSY;
    hook->next = extras->hooks;
    extras->hooks = hook;
    if (hook->calls->data) {
        extras->reader = hook;
        /* A new reader hears of the end too. */
        stream->state &= ~(STREAM_END_TOLD | STREAM_INPUT_DONE);
        rota__stream_offer_soon(loop, stream);
    }
    return 0;
}

void rota__stream_detach(rota_loop *loop, struct stream *stream, struct stream_hook *hook)
{
    struct stream_hook **link = &stream->extras->hooks;
    while (*link != hook)
        link = &(*link)->next;
    *link = hook->next;
    if (stream->extras->reader == hook) {
        stream->extras->reader = NULL;
        stream->state &= ~STREAM_HELD;
        rota__stream_offer_soon(loop, stream);
    }
}

struct stream_hook *rota__stream_hook(const struct stream *stream,
                                      const struct stream_hook_calls *calls)
{
    struct stream_hook *hook = stream->extras ? stream->extras->hooks : NULL;
    while (hook && hook->calls != calls)
        hook = hook->next;
    return hook;
}

static void announce(rota_loop *loop, struct stream *stream, bool opened)
{
    const rota_stream_options *options = &stream->config->options;
    rota_stream_fn *callback = opened ? options->on_open : options->on_drain;
    if (!stream_is_closed(stream))
        CALL_BACK(loop, opened ? "stream open" : "stream drain", callback,
                  stream_handle(loop, stream), stream->arg);
    if (!stream->extras || !stream->extras->hooks || stream->state & STREAM_DEAD)
        return;
    for (struct stream_hook *next, *hook = stream->extras->hooks; hook; hook = next) {
        next = hook->next;
        void (*call)(rota_loop *, struct stream_hook *) =
            opened ? hook->calls->opened : hook->calls->drained;
        if (call)
            call(loop, hook);
    }
    after_callback(loop);
}

static bool take_state(struct stream *stream, uint32_t bit)
{
    bool was_set = stream->state & bit;
    stream->state &= ~bit;
    return was_set;
}

void rota__stream_tell(rota_loop *loop, struct stream *stream)
{
    if (take_state(stream, STREAM_FILTER_DUE))
        rota__stream_start_filter(loop, stream);
    if (take_state(stream, STREAM_OPEN_DUE)) {
        announce(loop, stream, true);
        if (stream->config->options.on_open_async && !stream_is_closed(stream) &&
            !(stream->state & STREAM_SERVED)) {
            stream->state |= STREAM_SERVED;
            rota__stream_serve(loop, stream);
        }
    }
    if (stream->output)
        rota__output_release_sent(loop, stream);
    if (stream->state & STREAM_PRESSED && output_queued(stream) == 0) {
        stream->state &= ~STREAM_PRESSED;
        if (stream->state & STREAM_ACCEPTED && !stream->config->options.keep_reading)
            stream->state |= STREAM_OFFER_DUE;
        announce(loop, stream, false);
    }
    if (stream->state & STREAM_OFFER_DUE)
        rota__stream_offer(loop, stream);
    rota__stream_update_reading(loop, stream);
}

void rota__stream_fail(rota_loop *loop, struct stream *stream, int status)
{
    if (stream->state & STREAM_DEAD)
        return;
    stream->state |= STREAM_DEAD;
    stream->status = status;
    rota__operation_stop(loop, &stream->receive, &stream->handle);
    if (stream->output)
        rota__operation_stop(loop, &stream->output->writable, &stream->handle);
    if (stream->extras)
        rota__alarm_set(stream->extras->alarm, NEVER);
    rota__handle_close(loop, &stream->handle);
    if (take_state(stream, STREAM_CLOSING))
        rota__handle_release(loop, &stream->handle);
}

void rota__stream_check_done(rota_loop *loop, struct stream *stream)
{
    uint32_t state = stream->state;
    if (!(state & STREAM_OUTPUT_DONE) || state & STREAM_DEAD)
        return;
    /* Closing a socket with input unread would reset it, and destroy output still on its way. */
    bool must_linger = stream_is_socket(stream) && !(state & STREAM_SOCKET_ENDED);
    if (state & STREAM_INPUT_DONE)
        rota__stream_close(loop, stream);
    if (!(stream->state & STREAM_CLOSING))
        return;
    if (must_linger)
        rota__stream_await_peer(loop, stream);
    else
        rota__stream_fail(loop, stream, stream->status);
}

void rota__stream_close(rota_loop *loop, struct stream *stream)
{
    if (stream_is_closed(stream))
        return;
    if (stream->state & STREAM_OPENING && output_queued(stream) == 0) {
        rota__stream_fail(loop, stream, 0);
        return;
    }
    stream->state |= STREAM_CLOSING;
    handle_hold(&stream->handle);
    rota__handle_close(loop, &stream->handle);
    if (stream->state & STREAM_OUTPUT_DONE)
        rota__stream_check_done(loop, stream);
    else
        rota__stream_shutdown(loop, stream);
    rota__stream_update_reading(loop, stream);
}

/* Standard input and output often share their flags. The duty then passes to the one that stays. */
static void restore_blocking(rota_loop *loop, const struct stream *stream)
{
    rota__set_blocking(stream->receive.fd, true);
    if (stream_is_socket(stream) ||
        (stream->receive.fd > STDERR_FILENO && !isatty(stream->receive.fd)))
        return;
    struct stream *other;
    SLAB_FOR_EACH (&part_find(loop, &rota__stream_kind)->handles, index, other) {
        if (other != stream && !stream_is_socket(other) &&
            rota__set_blocking(other->receive.fd, false) > 0)
            other->state |= STREAM_WAS_BLOCKING;
    }
}

static void close_descriptor(rota_loop *loop, const struct stream *stream, bool reset)
{
    int fd = stream->receive.fd;
    if (stream->state & STREAM_CONNECTING)
        return;
    /* Both of these would reach a parent process too. */
    if (reset && !loop_is_forked(loop))
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (stream->state & STREAM_WAS_BLOCKING && !loop_is_forked(loop))
        restore_blocking(loop, stream);
    close(fd);
}

static void finish_stream(rota_loop *loop, struct handle *handle)
{
    struct stream *stream = (struct stream *)handle;
    int status = stream->status;
    size_t unsent = output_queued(stream);
    /* A peer must not mistake output that was cut short for the whole. */
    bool refused =
        (status == -ENOMEM || status == -ENOBUFS) && !(stream->state & STREAM_OUTPUT_DONE);
    close_descriptor(loop, stream, unsent > 0 || refused || status == -ECONNABORTED);
    if (stream->output)
        rota__output_destroy(loop, stream);
    for (struct stream_hook *hook; stream->extras && (hook = stream->extras->hooks) != NULL;) {
        rota__stream_detach(loop, stream, hook);
        if (hook->calls->closed)
            hook->calls->closed(loop, hook, status);
        after_callback(loop);
    }
    CALL_BACK(loop, "stream close", stream->config->options.on_close, stream_handle(loop, stream),
              status, unsent, stream->arg);

    struct stream_origin origin = stream->config->origin;
    free_parts(loop, stream);
    if (origin.gone)
        origin.gone(loop, origin.id);
}

static void tell_pending(rota_loop *loop, struct handle *handle)
{
    rota__stream_tell(loop, (struct stream *)handle);
}

static void abort_stream(rota_loop *loop, struct handle *handle)
{
    rota__stream_fail(loop, (struct stream *)handle, -ECANCELED);
}

struct kind rota__stream_kind = {
    .name = "stream",
    .handle_size = sizeof(struct stream),
    .state_size = sizeof(struct stream_part),
    .flush = rota__output_flush_all,
    .pending = tell_pending,
    .abort = abort_stream,
    .finish = finish_stream,
    .describe = rota__stream_describe,
    .tally = rota__stream_tally,
};

int rota_stream_close(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    rota__stream_close(handle.loop, stream);
    return 0;
}

int rota_stream_abort(rota_stream handle)
{
    struct stream *stream =
        (struct stream *)handle_find_any(handle.loop, &rota__stream_kind, handle.id);
    if (!stream || stream->state & STREAM_DEAD)
        return stale_error(handle.loop);
    rota__stream_fail(handle.loop, stream, -ECONNABORTED);
    return 0;
}

int rota_stream_unref(rota_stream stream)
{
    return rota__handle_set_ref(stream.loop, &rota__stream_kind, stream.id, false);
}

int rota_stream_ref(rota_stream stream)
{
    return rota__handle_set_ref(stream.loop, &rota__stream_kind, stream.id, true);
}
