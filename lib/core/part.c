/* The parts of a loop: one for each module that has been used there. */
#include "core/handle.h"

/* Gives the kind its index in loop->parts, the same for every loop. 0 if there are too many. */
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
    lifo_push(&loop->open_parts, &part->node);
    return 0;
}

int rota__part_open(rota_loop *loop, struct kind *kind, void **state)
{
    int error = part_find(loop, kind) ? 0 : create_part(loop, kind);
    if (!error && state)
        *state = part_state(loop, kind);
    return error;
}

void rota__parts_cancel(rota_loop *loop)
{
    LIST_FOR_EACH (&loop->open_parts, struct part, node, part) {
        if (part->kind->cancel)
            part->kind->cancel(loop, part->state);
    }
}

void rota__parts_close(rota_loop *loop)
{
    ASSERT(!loop->pending.first && !loop->closing.first);
    while (loop->open_parts.first) {
        struct part *part = CONTAINER_OF(loop->open_parts.first, struct part, node);
        ASSERT(part->handles.live == 0);
        if (part->kind->close)
            part->kind->close(loop, part->state);
        lifo_remove(&loop->open_parts, &part->node);
        loop->parts[atomic_load(&part->kind->slot)] = NULL;
        rota__slab_destroy(&part->handles);
        rota__memory_free(&loop->memory, part);
    }
}

void rota__parts_trim(rota_loop *loop)
{
    LIST_FOR_EACH (&loop->open_parts, struct part, node, part) {
        if (part->kind->trim)
            part->kind->trim(loop, part->state);
    }
}

void rota__parts_woken(rota_loop *loop)
{
    LIST_FOR_EACH (&loop->open_parts, struct part, node, part) {
        if (part->kind->woken)
            part->kind->woken(loop, part->state);
    }
}
