/* The program's calls on a channel. */
#include "async/channel.h"

#include "async/portable.h"
#include "async/streak.h"

static int new_end(rota_loop *loop, rota_channel *handle, struct channel_end **end)
{
    if (!handle)
        return -EINVAL;
    int error = rota__channel_end_new(loop, end);
    *handle = error ? (rota_channel){0} : (rota_channel){loop, handle_id(&(*end)->handle)};
    return error;
}

int rota_channel_new(rota_loop *loop, size_t capacity, rota_channel *handle)
{
    struct channel_end *end = NULL;
    int error = new_end(loop, handle, &end);
    if (error)
        return error;
    end->own = (struct channel_queue){.capacity = capacity, .memory = &loop->memory};
    end->queue = &end->own;
    return 0;
}

int rota_channel_attach(rota_loop *loop, rota_shared_channel *shared, rota_channel *handle)
{
    struct channel_end *end = NULL;
    int error = shared ? new_end(loop, handle, &end) : -EINVAL;
    if (error)
        return error;
    end->shared = rota_shared_channel_retain(shared);
    end->queue = &shared->queue;
    end->ends = part_state(loop, &rota__channel_kind);
    return 0;
}

/* Whatever has been returned goes back first. */
static ALWAYS_INLINE struct channel_end *use_end(rota_channel handle,
                                                 const struct promises *promises)
{
    if (UNLIKELY(!promises))
        return NULL;
    put_loans_back(handle.loop, promises);
    return find_end(handle);
}

/* Returns -EAGAIN, or -ENOMEM. */
static ALWAYS_INLINE int start_waiting(struct channel_end *end, struct list *line,
                                       const struct promised_calls *calls, struct promise *promise)
{
    if (UNLIKELY(end->shared) && !rota__channel_note_wait(end, promise))
        return -ENOMEM;
    promise->operation.calls = calls;
    promise->operation.id = (uintptr_t)end;
    line_join(line, promise);
    return -EAGAIN;
}

static ALWAYS_INLINE int prepare_message(const struct channel_end *end, rota_value *message)
{
    return UNLIKELY(end->shared) ? rota__value_make_portable(end->loop, message) : 0;
}

static COLD rota_promise refuse_message(rota_promise refusal, rota_value *message)
{
    value_destroy(message);
    return refusal;
}

rota_promise rota_channel_send(rota_channel handle, rota_value message)
{
    rota_loop *loop = handle.loop;
    struct promises *promises = usable_promises(loop);
    struct channel_end *end = use_end(handle, promises);
    if (UNLIKELY(!end))
        return refuse_message(rota__rejected(loop, stale_error(loop)), &message);
    struct promise *promise = streak_begin_operation(loop, promises);
    if (UNLIKELY(!promise))
        return refuse_message(failed_promise(loop, -ENOMEM), &message);
    int error = prepare_message(end, &message);
    if (LIKELY(!error)) {
        struct channel_queue *queue = channel_lock(end);
        bool is_put_off = promises->operations_must_wait && !queue->end_error;
        if (is_put_off)
            rota__channel_catch_up_soon(end);
        error = is_put_off ? -EAGAIN : channel_give(end, &message);
        if (error == -EAGAIN) {
            value_move(&promise->value, &message);
            error = start_waiting(end, &queue->senders, &rota__send_calls, promise);
        }
        channel_unlock(end);
    }
    if (LIKELY(!error)) {
        value_set_plain(&promise->value, 0);
        promise_settle_at_once(promise, PROMISE_AT_ONCE);
    } else if (UNLIKELY(error != -EAGAIN)) {
        return refuse_message(rota__promised_start(loop, promise, error, 0), &message);
    }
    return promise_handle(loop, promise);
}

rota_promise rota_channel_receive(rota_channel handle)
{
    rota_loop *loop = handle.loop;
    struct promises *promises = usable_promises(loop);
    struct channel_end *end = use_end(handle, promises);
    if (UNLIKELY(!end))
        return rota__rejected(loop, stale_error(loop));
    struct promise *promise = streak_begin_operation(loop, promises);
    if (UNLIKELY(!promise))
        return failed_promise(loop, -ENOMEM);
    struct channel_queue *queue = channel_lock(end);
    bool is_put_off = promises->operations_must_wait;
    if (LIKELY(!is_put_off && channel_take(end, &promise->value) == 0)) {
        promise->lender = lender_of(end);
        promise_settle_at_once(promise, PROMISE_AT_ONCE | PROMISE_LENT | PROMISE_HANDLED);
    } else if (start_waiting(end, &queue->receivers, &rota__receive_calls, promise) == -ENOMEM) {
        rota__promised_status(loop, -ENOMEM, promise);
    } else if (UNLIKELY(is_put_off || queue->end_error)) {
        rota__channel_catch_up_soon(end);
    }
    channel_unlock(end);
    return promise_handle(loop, promise);
}

int rota_channel_try_send(rota_channel handle, rota_value *message)
{
    struct channel_end *end = use_end(handle, usable_promises(handle.loop));
    if (!end)
        return stale_error(handle.loop);
    int error = message ? prepare_message(end, message) : -EINVAL;
    if (error)
        return error;
    channel_lock(end);
    rota__channel_serve_waiters(end);
    error = channel_give(end, message);
    if (!error)
        *message = plain_value(0);
    channel_unlock(end);
    return error;
}

int rota_channel_try_receive(rota_channel handle, rota_value *message)
{
    struct channel_end *end = use_end(handle, usable_promises(handle.loop));
    if (!message)
        return -EINVAL;
    int error = stale_error(handle.loop);
    if (end) {
        channel_lock(end);
        rota__channel_serve_waiters(end);
        error = channel_take(end, message);
        channel_unlock(end);
    }
    if (error)
        *message = plain_value(error);
    return error;
}

/* A shared channel can be closed while the loop is being freed, before or after its end has gone.
 */
static int close_late(rota_channel handle)
{
    rota_loop *loop = handle.loop;
    if (!loop || !loop->freeing || loop_is_forked(loop) || !part_find(loop, &rota__promise_kind))
        return stale_error(loop);
    struct part *ends = part_find(loop, &rota__channel_kind);
    const struct channel_end *end = ends ? slab_find(&ends->handles, handle.id) : NULL;
    rota_shared_channel *shared = end ? end->shared : rota__channel_recall(loop, handle.id);
    if (!shared)
        return -ESTALE;
    struct channel_end stand_in = {.loop = loop, .queue = &shared->queue, .shared = shared};
    rota__channel_stop_sends(&stand_in, -ROTA_EEOF);
    return 0;
}

int rota_channel_close(rota_channel handle)
{
    struct channel_end *end = use_end(handle, usable_promises(handle.loop));
    if (!end)
        return close_late(handle);
    rota__channel_stop_sends(end, -ROTA_EEOF);
    return 0;
}

int rota_channel_free(rota_channel handle)
{
    struct channel_end *end = use_end(handle, usable_promises(handle.loop));
    if (!end)
        return stale_error(handle.loop);
    rota__channel_end_close(end);
    return 0;
}
