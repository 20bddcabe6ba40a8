/* Objects of one size that never move, found by index or by a generation-checked id.
 *
 * Every object begins with a uint32_t generation, which the slab sets and which is 0 while the slot
 * is free. Generations come from one counter, not from the slot, so an empty chunk can go back to
 * the system without an old id ever becoming valid again.
 */
#ifndef ROTA_BASE_SLAB_H
#define ROTA_BASE_SLAB_H

#include "base/assert.h"
#include "base/memory.h"

#define SLAB_NONE UINT32_MAX

struct slab_chunk {
    char *slots;   /* NULL when given back */
    uint32_t used; /* slots from this offset on are untouched since the chunk was last empty */
    uint32_t live;
    uint32_t free;      /* offset of the first freed slot, or SLAB_NONE */
    uint32_t next_open; /* the next chunk that has room, or SLAB_NONE */
};

struct slab {
    struct slab_chunk *chunks;
    uint32_t chunk_count;
    uint32_t open; /* the first chunk that has room, or SLAB_NONE */
    uint32_t object_size;
    uint32_t shift; /* a chunk has 1 << shift slots */
    uint32_t generation;
    uint32_t live;
    uint32_t peak;     /* of `live`, since the last trim */
    uint32_t capacity; /* slots in the chunks that are allocated */
    uint32_t reserved; /* a trim leaves at least this capacity */
    struct memory *memory;
    struct lifo_node node; /* among the slabs of `memory` */
};

struct slab_free_slot {
    uint32_t generation;
    uint32_t next;
};

/* `object_size` is a multiple of 8. */
void rota__slab_init(struct slab *slab, struct memory *memory, size_t object_size);
void rota__slab_destroy(struct slab *slab);
/* Adds a chunk. */
bool rota__slab_grow(struct slab *slab);
/* Makes allocation infallible while fewer than `count` objects are live. */
bool rota__slab_reserve(struct slab *slab, uint32_t count);
/* Gives back, from every slab, the chunks that were not needed since the last call. Returns false
 * if it stopped early, so as not to stall the loop. */
bool rota__slab_trim_all(struct memory *memory);
/* Every live object's index is below this. */
uint32_t rota__slab_index_limit(const struct slab *slab);
/* The first live object from *index on, whose index is stored; or NULL. */
void *rota__slab_next(const struct slab *slab, uint32_t *index);

/* The body may free any object. Objects that it allocates may or may not be visited. */
#define SLAB_FOR_EACH(slab, index, object) \
    for (uint32_t(index) = 0; ((object) = rota__slab_next(slab, &(index))) != NULL; (index)++)

static inline uint64_t slab_id(uint32_t generation, uint32_t index)
{
    return (uint64_t)generation << 32 | index;
}

static inline uint32_t slab_offset(const struct slab *slab, uint32_t index)
{
    return index & ((UINT32_C(1) << slab->shift) - 1);
}

static inline void *slab_slot(const struct slab *slab, const struct slab_chunk *chunk,
                              uint32_t offset)
{
    ASSERT(chunk->slots && offset < chunk->used);
    return chunk->slots + (size_t)offset * slab->object_size;
}

/* `index` is that of a live object. */
static inline void *slab_at(const struct slab *slab, uint32_t index)
{
    return slab_slot(slab, &slab->chunks[index >> slab->shift], slab_offset(slab, index));
}

/* NULL unless `id` names a live object. */
static inline void *slab_find(const struct slab *slab, uint64_t id)
{
    uint32_t index = (uint32_t)id;
    uint32_t generation = (uint32_t)(id >> 32);
    if (UNLIKELY(index >> slab->shift >= slab->chunk_count))
        return NULL;
    const struct slab_chunk *chunk = &slab->chunks[index >> slab->shift];
    if (UNLIKELY(slab_offset(slab, index) >= chunk->used || generation == 0))
        return NULL;
    uint32_t *object = slab_slot(slab, chunk, slab_offset(slab, index));
    return *object == generation ? object : NULL;
}

/* Never 0, which marks a free slot. */
static inline uint32_t slab_next_generation(struct slab *slab)
{
    if (UNLIKELY(++slab->generation == 0))
        slab->generation = 1;
    return slab->generation;
}

/* Only the generation is initialised. NULL when out of memory. */
static inline void *slab_alloc(struct slab *slab, uint32_t *index)
{
    if (UNLIKELY(slab->open == SLAB_NONE) && !rota__slab_grow(slab))
        return NULL;
    uint32_t number = slab->open;
    struct slab_chunk *chunk = &slab->chunks[number];
    bool recycled = chunk->free != SLAB_NONE;
    ASSERT(chunk->live >> slab->shift == 0);
    ASSERT(recycled == (chunk->live < chunk->used));
    uint32_t offset = recycled ? chunk->free : chunk->used++;
    struct slab_free_slot *slot = slab_slot(slab, chunk, offset);
    UNPOISON(slot, slab->object_size);
    ASSERT_IF(recycled, slot->generation == 0);
    if (recycled)
        chunk->free = slot->next;
    if (++chunk->live >> slab->shift)
        slab->open = chunk->next_open;
    if (++slab->live > slab->peak)
        slab->peak = slab->live;
    uint32_t generation = slab_next_generation(slab);
    *index = number << slab->shift | offset;
    slot->generation = generation;
    return slot;
}

static inline void slab_free(struct slab *slab, uint32_t index)
{
    uint32_t number = index >> slab->shift;
    ASSERT(number < slab->chunk_count);
    struct slab_chunk *chunk = &slab->chunks[number];
    struct slab_free_slot *slot = slab_slot(slab, chunk, slab_offset(slab, index));
    ASSERT(slot->generation != 0);
    ASSERT(chunk->live > 0 && slab->live >= chunk->live);
    *slot = (struct slab_free_slot){0, chunk->free};
    POISON(slot + 1, slab->object_size - sizeof *slot);
    chunk->free = slab_offset(slab, index);
    slab->live--;
    if (chunk->live >> slab->shift) {
        chunk->next_open = slab->open;
        slab->open = number;
    }
    if (--chunk->live == 0) {
        /* Starting afresh hands slots out in address order again. */
        chunk->used = 0;
        chunk->free = SLAB_NONE;
        if (slab->capacity - (UINT32_C(1) << slab->shift) >= slab->reserved)
            slab->memory->surplus = true;
    }
}

#endif
