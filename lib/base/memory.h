/* A loop's allocator. Every byte that a loop owns comes through here. */
#ifndef ROTA_BASE_MEMORY_H
#define ROTA_BASE_MEMORY_H

#include "base/list.h"
#include "rota.h"

struct memory {
    rota_allocator allocator;
    struct lifo slabs; /* every slab, for trimming */
    bool surplus;      /* set when a trim might find memory to give back */
};

/* A zeroed `allocator` selects malloc. */
void rota__memory_init(struct memory *memory, rota_allocator allocator);

/* As realloc(3), but `size` is never 0. */
void *rota__memory_resize(struct memory *memory, void *block, size_t size);
void *rota__memory_zeroed(struct memory *memory, size_t size);
void rota__memory_free(struct memory *memory, void *block);

/* Gives the whole pages of a range back to the system; their contents are lost. malloc would keep
 * them, unless they lay at the top of its heap. */
void rota__memory_discard(struct memory *memory, void *start, size_t size);

static inline void *memory_alloc(struct memory *memory, size_t size)
{
    return rota__memory_resize(memory, NULL, size);
}

#endif
