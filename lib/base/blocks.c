#include "base/blocks.h"

static size_t class_capacity(unsigned number)
{
    return ((size_t)1 << (BLOCK_SMALLEST_SHIFT + number)) + BLOCK_EXTRA;
}

static unsigned class_of(size_t size)
{
    if (size <= SMALLEST_CAPACITY)
        return 0;
    return (unsigned)(64 - BLOCK_SMALLEST_SHIFT - __builtin_clzll(size - BLOCK_EXTRA - 1));
}

void rota__blocks_init(struct blocks *blocks, struct memory *memory)
{
    blocks->spare = NULL;
    for (unsigned i = 0; i < BLOCK_CLASSES; i++)
        rota__slab_init(&blocks->classes[i], memory,
                        sizeof(struct block_header) + class_capacity(i));
}

void rota__blocks_destroy(struct blocks *blocks)
{
    rota__block_free(blocks, blocks->spare);
    for (unsigned i = BLOCK_CLASSES; i-- > 0;)
        rota__slab_destroy(&blocks->classes[i]);
}

void *rota__block_alloc(struct blocks *blocks, size_t size)
{
    unsigned number = class_of(size);
    struct block_header *header = NULL;
    uint32_t index = SLAB_NONE;
    if (LIKELY(number < BLOCK_CLASSES)) {
        header = slab_alloc(&blocks->classes[number], &index);
        size = class_capacity(number);
    } else if (size <= PTRDIFF_MAX - sizeof *header) {
        header = memory_alloc(blocks->classes[0].memory, sizeof *header + size);
    }
    if (UNLIKELY(!header))
        return NULL;
    header->index = index;
    header->capacity = size;
    return header + 1;
}

void rota__block_free(struct blocks *blocks, void *block)
{
    if (!block)
        return;
    struct block_header *header = (struct block_header *)block - 1;
    ASSERT((header->index != SLAB_NONE) == (class_of(header->capacity) < BLOCK_CLASSES));
    if (LIKELY(header->index != SLAB_NONE))
        slab_free(&blocks->classes[class_of(header->capacity)], header->index);
    else
        rota__memory_free(blocks->classes[0].memory, header);
}
