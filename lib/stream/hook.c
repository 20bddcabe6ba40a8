#include "stream/hook.h"

#include "stream/bulk.h"
#include "stream/deadline.h"
#include "stream/flow.h"
#include "stream/kept.h"
#include "stream/output.h"

static void set_reader(rota_loop *loop, struct stream *stream, struct stream_hook *reader)
{
    stream->extras->reader = reader;
    bulk_forget(stream);
    stream->holds &= (uint8_t)~HOLD_READER;
    kept_forget_search(stream);
    deadline_set_reader_idle(loop, stream, false);
    rota__stream_update_backpressure(loop, stream);
    rota__stream_offer_soon(loop, stream);
}

int rota__stream_add_hook(rota_loop *loop, struct stream *stream, struct stream_hook *hook)
{
    struct stream_extras *extras = rota__stream_extras(loop, stream);
    if (!extras)
        return -ENOMEM;
    if (hook->calls->data && extras->reader)
        return -EBUSY;
    fifo_append(&extras->hooks, &hook->node);
    if (hook->calls->data) {
        stream_repeat_end(stream);
        set_reader(loop, stream, hook);
    }
    return 0;
}

void rota__stream_remove_hook(rota_loop *loop, struct stream *stream, struct stream_hook *hook)
{
    fifo_remove(&stream->extras->hooks, &hook->node);
    if (stream->extras->reader == hook)
        set_reader(loop, stream, NULL);
}

struct stream_hook *rota__stream_find_hook(const struct stream *stream,
                                           const struct stream_hook_calls *calls)
{
    if (!stream->extras)
        return NULL;
    LIST_FOR_EACH (&stream->extras->hooks, struct stream_hook, node, hook) {
        if (hook->calls == calls)
            return hook;
    }
    return NULL;
}

void rota__stream_set_throttle(rota_loop *loop, struct stream *stream, enum direction direction,
                               struct stream_throttle *throttle)
{
    stream->extras->throttles[direction] = throttle;
    if (direction == WRITING) {
        rota__output_schedule(loop, stream);
    } else {
        stream->holds &= (uint8_t)~HOLD_THROTTLED;
        rota__stream_update_receiving(loop, stream);
    }
}
