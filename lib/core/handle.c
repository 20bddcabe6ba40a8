/* The life of a handle. */
#include "core/handle.h"

#include "core/pace.h"

#include <string.h>

int rota__handle_new(rota_loop *loop, struct kind *kind, struct handle **handle)
{
    int error = loop_check(loop);
    if (!error)
        error = rota__part_open(loop, kind, NULL);
    if (error)
        return error;
    ASSERT(kind->handle_size >= sizeof(struct handle));
    uint32_t index;
    struct handle *fresh = slab_alloc(&part_find(loop, kind)->handles, &index);
    if (!fresh)
        return -ENOMEM;
    *fresh = (struct handle){fresh->generation, index, .slot = (uint8_t)kind->slot};
    memset(fresh + 1, 0, kind->handle_size - sizeof *fresh);
    loop->alive++;
    *handle = fresh;
    return 0;
}

static void set_ref(rota_loop *loop, struct handle *handle, bool ref)
{
    if (ref == !(handle->flags & HANDLE_UNREF))
        return;
    ASSERT(ref || loop->alive > 0);
    handle->flags ^= HANDLE_UNREF;
    loop->alive += ref ? 1 : -1;
}

void rota__handle_unref(rota_loop *loop, struct handle *handle)
{
    ASSERT(handle->generation != 0);
    set_ref(loop, handle, false);
}

int rota__handle_set_ref(rota_loop *loop, struct kind *kind, uint64_t id, bool ref)
{
    struct handle *handle = handle_find(loop, kind, id);
    if (!handle)
        return stale_error(loop);
    set_ref(loop, handle, ref);
    return 0;
}

void rota__handle_discard(rota_loop *loop, struct handle *handle)
{
    ASSERT(handle->holds == 0 && !(handle->flags & HANDLE_PENDING));
    set_ref(loop, handle, false);
    slab_free(&loop->parts[handle->slot]->handles, handle->index);
}

static struct handle *take_first(struct fifo *handles)
{
    return LIST_OBJECT(fifo_take_first(handles), struct handle, node);
}

void rota__handle_close(rota_loop *loop, struct handle *handle)
{
    ASSERT(handle->generation != 0);
    if (handle_is_closed(handle))
        return;
    handle->flags |= HANDLE_CLOSED;
    set_ref(loop, handle, true); /* its close callback is still to run */
    if (handle->holds == 0)
        fifo_append(&loop->closing, &handle->node);
}

void rota__handle_release(rota_loop *loop, struct handle *handle)
{
    ASSERT(handle->generation != 0 && handle->holds > 0);
    ASSERT_IF(handle->flags & HANDLE_PENDING, handle->holds > 1);
    if (--handle->holds == 0 && handle_is_closed(handle))
        fifo_append(&loop->closing, &handle->node);
}

void rota__handle_defer(rota_loop *loop, struct handle *handle)
{
    ASSERT(handle->generation != 0 && loop->parts[handle->slot]->kind->pending);
    bool finishing = handle_is_closed(handle) && handle->holds == 0;
    if (finishing || handle->flags & HANDLE_PENDING)
        return;
    handle->flags |= HANDLE_PENDING;
    handle_hold(handle);
    fifo_append(&loop->pending, &handle->node);
}

void rota__run_pending(rota_loop *loop)
{
    /* A handle that is deferred during the phase waits for the next turn. */
    struct fifo due = fifo_take_all(&loop->pending);
    for (struct handle *handle; (handle = take_first(&due)) != NULL;) {
        ASSERT(handle->flags & HANDLE_PENDING && handle->holds > 0);
        handle->flags &= (uint8_t)~HANDLE_PENDING;
        loop->parts[handle->slot]->kind->pending(loop, handle);
        rota__handle_release(loop, handle);
        pace_end_event(loop);
    }
}

static void finish(rota_loop *loop, struct handle *handle)
{
    ASSERT(handle->holds == 0 && !(handle->flags & HANDLE_PENDING));
    struct kind *kind = loop->parts[handle->slot]->kind;
    if (kind->finish)
        kind->finish(loop, handle);
    rota__handle_discard(loop, handle);
}

void rota__run_closing(rota_loop *loop)
{
    /* A handle that is closed during the phase waits for the next turn. */
    struct fifo due = fifo_take_all(&loop->closing);
    for (struct handle *handle; (handle = take_first(&due)) != NULL;) {
        ASSERT(handle_is_closed(handle));
        finish(loop, handle);
        pace_end_callback(loop);
    }
}

static void abort_handles(rota_loop *loop, struct part *part)
{
    struct handle *handle;
    SLAB_FOR_EACH (&part->handles, index, handle) {
        if (part->kind->abort)
            part->kind->abort(loop, handle);
        rota__handle_close(loop, handle);
    }
}

void rota__handles_abort_first(rota_loop *loop)
{
    LIST_FOR_EACH (&loop->open_parts, struct part, node, part) {
        if (part->kind->is_aborted_first)
            abort_handles(loop, part);
    }
}

void rota__handles_abort(rota_loop *loop)
{
    LIST_FOR_EACH (&loop->open_parts, struct part, node, part)
        abort_handles(loop, part);
}

static void run_until_quiet(rota_loop *loop)
{
    while (loop->pending.first || loop->closing.first) {
        rota__run_pending(loop);
        rota__run_closing(loop);
    }
}

void rota__handles_finish(rota_loop *loop)
{
    run_until_quiet(loop);
    /* What is left is held by operations that will never complete, as in a forked child. */
    LIST_FOR_EACH (&loop->open_parts, struct part, node, part) {
        struct handle *handle;
        SLAB_FOR_EACH (&part->handles, index, handle) {
            handle->holds = 0;
            finish(loop, handle);
            run_until_quiet(loop);
        }
    }
}
