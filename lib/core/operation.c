#include "core/operation.h"

#include "backends/attempt.h"
#include "base/assert.h"
#include "core/pace.h"

static void deactivate(rota_loop *loop, struct operation *operation)
{
    operation->flags &= (uint8_t) ~(OPERATION_ACTIVE | OPERATION_CANCELLED);
    loop->operations--;
}

int rota__operation_start(rota_loop *loop, struct operation *operation, struct handle *owner)
{
    if (!loop_is_usable(loop))
        return rota__loop_refusal(loop);
    int result = loop->backend->calls->submit(loop->backend, operation);
    if (result != OPERATION_STARTED) {
        if (operation->type == OPERATION_SEND && operation_is_active(operation)) {
            deactivate(loop, operation);
            rota__handle_release(loop, owner);
        }
        return result;
    }
    if (!operation_is_active(operation)) {
        loop->operations++;
        handle_hold(owner);
    }
    operation->flags = (uint8_t)((operation->flags & ~OPERATION_CANCELLED) | OPERATION_ACTIVE);
    return result;
}

void rota__operation_stop(rota_loop *loop, struct operation *operation, struct handle *owner)
{
    if (!operation_is_wanted(operation))
        return;
    operation->flags |= OPERATION_CANCELLED;
    /* A forked child must leave the parent's registrations alone. */
    struct backend *backend = loop_is_forked(loop) ? NULL : loop->backend;
    if (backend && backend->calls->cancel(backend, operation)) {
        deactivate(loop, operation);
        rota__handle_release(loop, owner);
    }
}

static inline void complete(rota_loop *loop, const struct completion *completion)
{
    if (completion->data && completion->result > 0)
        loop->meter.bytes_received += (size_t)completion->result;
    if (completion->last)
        deactivate(loop, completion->operation);
    completion->operation->complete(loop, completion);
}

void rota__operation_receive_now(rota_loop *loop, struct operation *operation, size_t limit)
{
    struct completion completion = {operation, .result = -ENOMEM};
    struct receive_buffer *buffer = loop_alloc(loop, sizeof *buffer);
    loop->backend->system_calls++;
    if (buffer)
        rota__attempt_receive(operation, buffer, limit, &completion);
    if (completion.result != -EAGAIN)
        complete(loop, &completion);
    loop_free(loop, buffer);
}

void rota__run_completions(rota_loop *loop)
{
    struct backend *backend = loop->backend;
    struct completion completion;
    while (!loop_is_forked(loop) && backend->calls->next(backend, &completion)) {
        ASSERT(operation_is_active(completion.operation));
        complete(loop, &completion);
        pace_end_event(loop);
    }
}
