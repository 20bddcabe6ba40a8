#include "stream/notify.h"

#include "async/function.h"
#include "core/callback.h"
#include "stream/await_value.h"
#include "stream/deadline.h"
#include "stream/dismiss.h"
#include "stream/ending.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/offer.h"
#include "stream/output.h"

enum hook_event { HOOK_OPENED, HOOK_DRAINED, HOOK_OUTPUT_FAILED, HOOK_SLICE };

static void tell_hooks(rota_loop *loop, struct stream *stream, enum hook_event event)
{
    if (!stream->extras || !stream->extras->hooks.first || stream->life == LIFE_CLOSED)
        return;
    for (struct fifo_node *next, *node = stream->extras->hooks.first; node; node = next) {
        next = node->next;
        struct stream_hook *hook = CONTAINER_OF(node, struct stream_hook, node);
        void (*const calls[])(rota_loop *, struct stream_hook *) = {
            hook->calls->opened, hook->calls->drained, hook->calls->output_failed,
            hook->calls->slice_begun};
        if (calls[event])
            calls[event](loop, hook);
    }
    after_callback(loop);
}

/* The stream may be freed while the function waits, so only its handle is kept. */
static rota_value run_on_open_async(rota_loop *loop, void *arg)
{
    const struct stream *stream = arg;
    rota_stream handle = stream_handle(loop, stream);
    stream->config->options.on_open_async(handle, stream->arg);
    return (rota_value){.stream = handle, .destroy = rota__value_close_stream};
}

static void start_async_once(rota_loop *loop, struct stream *stream)
{
    struct stream_extras *extras = rota__stream_extras(loop, stream);
    if (extras && extras->async_started)
        return;
    if (extras)
        extras->async_started = extras->is_awaited = true;
    any_fn *name = (any_fn *)stream->config->options.on_open_async;
    int error =
        extras ? rota__function_start(loop, run_on_open_async, stream, name, true) : -ENOMEM;
    if (error)
        rota__stream_close_now(loop, stream, error);
    after_callback(loop);
}

static void tell_open(rota_loop *loop, struct stream *stream)
{
    if (stream->life == LIFE_OPENING)
        rota__stream_set_life(loop, stream, LIFE_OPEN);
    stream->holds &= (uint8_t)~HOLD_OPENING;
    if (stream->kept)
        stream->due |= DUE_OFFER;
    deadline_restart(loop, stream, WAIT_TRAFFIC);
    deadline_restart(loop, stream, WAIT_INPUT);
    if (stream_is_live(stream)) {
        if (UNLIKELY(stream->extras))
            stream->extras->is_unannounced = false;
        CALL_BACK(loop, "stream open", stream->config->options.on_open, stream_handle(loop, stream),
                  stream->arg);
    }
    /* Only now, since it may fail, and on_close must not come without on_open. */
    rota__deadlines_update(loop, stream);
    tell_hooks(loop, stream, HOOK_OPENED);
    if (stream->config->options.on_open_async && stream_is_live(stream))
        start_async_once(loop, stream);
    if (UNLIKELY(stream->extras) && stream->extras->owes_dismissal)
        rota__stream_dismiss(loop, stream);
}

static void tell_of_output(rota_loop *loop, struct stream *stream)
{
    struct output *output = stream->output;
    if (output->owes_error) {
        output->owes_drain = false;
        rota__stream_update_backpressure(loop, stream);
        rota__output_drop(loop, stream, output->error);
        tell_hooks(loop, stream, HOOK_OUTPUT_FAILED);
        output->owes_error = false;
        return;
    }
    rota__segments_release(loop, &output->sent, 0);
    if (output->owes_drain && output_queued(stream) == 0 && !output->error) {
        output->owes_drain = false;
        rota__stream_update_backpressure(loop, stream);
        if (stream_is_live(stream))
            CALL_BACK(loop, "stream drain", stream->config->options.on_drain,
                      stream_handle(loop, stream), stream->arg);
        tell_hooks(loop, stream, HOOK_DRAINED);
    }
    rota__output_tidy(loop, stream);
}

void rota__stream_notify(rota_loop *loop, struct stream *stream)
{
    if (stream_take_due(stream, DUE_OPEN))
        tell_open(loop, stream);
    if (stream->output)
        tell_of_output(loop, stream);
    if (stream->due & (DUE_OFFER | DUE_END))
        rota__stream_offer(loop, stream);
    /* One that waits for a slice is left to stop receiving when more input comes. */
    if (!(stream->holds & HOLD_ROTATION))
        rota__stream_update_receiving(loop, stream);
    if (stream->output_state >= OUTPUT_ENDED && stream_is_live(stream))
        rota__stream_continue_ending(loop, stream);
}

void rota__stream_begin_slice(rota_loop *loop, struct stream *stream)
{
    tell_hooks(loop, stream, HOOK_SLICE);
}
