#include "core/handle.h"

#include <string.h>

/* 0 if there are too many kinds. */
static unsigned slot_of(struct kind *kind)
{
    static struct kind *_Atomic owners[MAX_KINDS];
    for (unsigned slot = 1; slot < MAX_KINDS; slot++) {
        struct kind *owner = NULL;
        if (atomic_compare_exchange_strong(&owners[slot], &owner, kind) || owner == kind) {
            kind->slot = slot;
            return slot;
        }
    }
    return 0;
}

static COLD int create_part(rota_loop *loop, struct kind *kind)
{
    unsigned slot = slot_of(kind);
    struct part *part =
        slot ? rota__memory_zeroed(&loop->memory, sizeof *part + kind->state_size) : NULL;
    if (!part)
        return -ENOMEM;
    part->kind = kind;
    loop->parts[slot] = part;
    int error = kind->open ? kind->open(loop, part->state) : 0;
    if (error) {
        loop->parts[slot] = NULL;
        rota__memory_free(&loop->memory, part);
        return error;
    }
    rota__slab_init(&part->handles, &loop->memory,
                    LARGER(kind->handle_size, sizeof(struct handle)));
    part->older = loop->newest_part;
    loop->newest_part = part;
    return 0;
}

int rota__part_open(rota_loop *loop, struct kind *kind, void **state)
{
    int error = part_find(loop, kind) ? 0 : create_part(loop, kind);
    if (!error && state)
        *state = part_state(loop, kind);
    return error;
}

int rota__handle_new(rota_loop *loop, struct kind *kind, struct handle **handle)
{
    int error = loop_check(loop);
    if (!error)
        error = rota__part_open(loop, kind, NULL);
    if (error)
        return error;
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
    handle->flags ^= HANDLE_UNREF;
    loop->alive += ref ? 1 : -1;
}

void rota__handle_unref(rota_loop *loop, struct handle *handle)
{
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
    set_ref(loop, handle, false);
    slab_free(&loop->parts[handle->slot]->handles, handle->index);
}

static void append(struct handle_list *list, struct handle *handle)
{
    handle->next = NULL;
    *(list->first ? &list->last->next : &list->first) = handle;
    list->last = handle;
}

/* What is appended from now on waits for the next turn. */
static struct handle *take_all(struct handle_list *list)
{
    struct handle *first = list->first;
    list->first = NULL;
    return first;
}

void rota__handle_close(rota_loop *loop, struct handle *handle)
{
    if (handle_is_closed(handle))
        return;
    handle->flags |= HANDLE_CLOSED;
    set_ref(loop, handle, true); /* its close callback is still to run */
    if (handle->holds == 0)
        append(&loop->closing, handle);
}

void rota__handle_release(rota_loop *loop, struct handle *handle)
{
    if (--handle->holds == 0 && handle_is_closed(handle))
        append(&loop->closing, handle);
}

void rota__handle_defer(rota_loop *loop, struct handle *handle)
{
    bool finishing = handle_is_closed(handle) && handle->holds == 0;
    if (finishing || handle->flags & HANDLE_PENDING)
        return;
    handle->flags |= HANDLE_PENDING;
    handle_hold(handle);
    append(&loop->pending, handle);
}

void rota__run_pending(rota_loop *loop)
{
    for (struct handle *next, *handle = take_all(&loop->pending); handle; handle = next) {
        next = handle->next;
        handle->flags &= (uint8_t)~HANDLE_PENDING;
        loop->parts[handle->slot]->kind->pending(loop, handle);
        rota__handle_release(loop, handle);
    }
}

static void finish(rota_loop *loop, struct handle *handle)
{
    struct kind *kind = loop->parts[handle->slot]->kind;
    if (kind->finish)
        kind->finish(loop, handle);
    rota__handle_discard(loop, handle);
}

void rota__run_closing(rota_loop *loop)
{
    for (struct handle *next, *handle = take_all(&loop->closing); handle; handle = next) {
        next = handle->next;
        finish(loop, handle);
    }
}

void rota__parts_abort(rota_loop *loop)
{
    for (struct part *part = loop->newest_part; part; part = part->older) {
        if (part->kind->cancel)
            part->kind->cancel(loop, part->state);
    }
    for (struct part *part = loop->newest_part; part; part = part->older) {
        struct handle *handle;
        SLAB_FOR_EACH (&part->handles, index, handle) {
            if (part->kind->abort)
                part->kind->abort(loop, handle);
            rota__handle_close(loop, handle);
        }
    }
}

static void run_until_quiet(rota_loop *loop)
{
    while (loop->pending.first || loop->closing.first) {
        rota__run_pending(loop);
        rota__run_closing(loop);
    }
}

void rota__parts_close(rota_loop *loop)
{
    run_until_quiet(loop);
    /* What is left is held by something that can no longer let go. */
    for (struct part *part = loop->newest_part; part; part = part->older) {
        struct handle *handle;
        SLAB_FOR_EACH (&part->handles, index, handle) {
            handle->holds = 0;
            finish(loop, handle);
            run_until_quiet(loop);
        }
    }
    for (struct part *part; (part = loop->newest_part) != NULL;) {
        if (part->kind->close)
            part->kind->close(loop, part->state);
        loop->newest_part = part->older;
        loop->parts[part->kind->slot] = NULL;
        rota__slab_destroy(&part->handles);
        rota__memory_free(&loop->memory, part);
    }
}

void rota__parts_trim(rota_loop *loop)
{
    for (struct part *part = loop->newest_part; part; part = part->older) {
        if (part->kind->trim)
            part->kind->trim(loop, part->state);
    }
}

void rota__parts_woken(rota_loop *loop)
{
    for (struct part *part = loop->newest_part; part; part = part->older) {
        if (part->kind->woken)
            part->kind->woken(loop, part->state);
    }
}
