/* Short-lived blocks of any size, recycled so that a steady load allocates nothing. */
#ifndef ROTA_BASE_BLOCKS_H
#define ROTA_BASE_BLOCKS_H

#include "base/slab.h"

enum {
    BLOCK_SMALLEST_SHIFT = 6,
    BLOCK_CLASSES = 19, /* 64 B to 16 MiB; larger blocks are not recycled */
    /* A class holds a power of two plus this many bytes, so that a payload of exactly a power of
     * two still fits together with its owner's header. */
    BLOCK_EXTRA = 48,
    SMALLEST_CAPACITY = (1 << BLOCK_SMALLEST_SHIFT) + BLOCK_EXTRA,
};

struct blocks {
    void *spare; /* NULL, or a block of the smallest class; see block_alloc_briefly() */
    struct slab classes[BLOCK_CLASSES];
};

struct block_header {
    uint32_t generation;
    uint32_t index;
    size_t capacity;
};

void rota__blocks_init(struct blocks *blocks, struct memory *memory);
void rota__blocks_destroy(struct blocks *blocks);

/* Uninitialised, and aligned to 16 bytes. NULL when out of memory. */
void *rota__block_alloc(struct blocks *blocks, size_t size);
/* `block` may be NULL. */
void rota__block_free(struct blocks *blocks, void *block);

/* At least the size that was asked for. */
static inline size_t block_capacity(const void *block)
{
    return ((const struct block_header *)block - 1)->capacity;
}

/* These two are for a block that is likely to be freed before the next is wanted, as a message is.
 * A small one then never leaves `spare`. Either may be paired with the plain function. */

static inline void *block_alloc_briefly(struct blocks *blocks, size_t size)
{
    void *block = blocks->spare;
    if (UNLIKELY(!block || size > SMALLEST_CAPACITY))
        return rota__block_alloc(blocks, size);
    blocks->spare = NULL;
    UNPOISON(block, SMALLEST_CAPACITY);
    return block;
}

static inline void block_free_briefly(struct blocks *blocks, void *block)
{
    if (UNLIKELY(blocks->spare || block_capacity(block) != SMALLEST_CAPACITY)) {
        rota__block_free(blocks, block);
        return;
    }
    POISON(block, SMALLEST_CAPACITY);
    blocks->spare = block;
}

#endif
