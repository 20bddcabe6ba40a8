#include "base/slab.h"

enum {
    CHUNK_BYTES = 128 * 1024,
    MAX_CAPACITY = 1 << 30,
    MOST_TRIMMED = 4 << 20, /* takes about a millisecond */
};

static uint32_t chunk_slots(const struct slab *slab)
{
    return UINT32_C(1) << slab->shift;
}

static size_t chunk_bytes(const struct slab *slab)
{
    return (size_t)slab->object_size << slab->shift;
}

static bool totals_match_chunks(const struct slab *slab)
{
    uint32_t live = 0;
    uint32_t capacity = 0;
    for (uint32_t i = 0; i < slab->chunk_count; i++) {
        live += slab->chunks[i].live;
        capacity += slab->chunks[i].slots ? chunk_slots(slab) : 0;
    }
    return live == slab->live && capacity == slab->capacity;
}

void rota__slab_init(struct slab *slab, struct memory *memory, size_t object_size)
{
    ASSERT(object_size >= sizeof(struct slab_free_slot));
    /* On 32-bit x86, a structure's size need only be a multiple of 4. */
    object_size = (object_size + 7) / 8 * 8;
    *slab = (struct slab){
        .open = SLAB_NONE,
        .object_size = (uint32_t)object_size,
        .memory = memory,
    };
    while (chunk_bytes(slab) * 2 <= CHUNK_BYTES)
        slab->shift++;
    /* Small objects keep one chunk, so that light use never allocates. */
    slab->reserved = slab->shift > 0;
    lifo_push(&memory->slabs, &slab->node);
}

static void free_chunk(struct slab *slab, struct slab_chunk *chunk)
{
    UNPOISON(chunk->slots, chunk_bytes(slab));
    rota__memory_free(slab->memory, chunk->slots);
    chunk->slots = NULL;
}

void rota__slab_destroy(struct slab *slab)
{
    ASSERT(totals_match_chunks(slab));
    for (uint32_t i = 0; i < slab->chunk_count; i++) {
        if (slab->chunks[i].slots)
            free_chunk(slab, &slab->chunks[i]);
    }
    rota__memory_free(slab->memory, slab->chunks);
    lifo_remove(&slab->memory->slabs, &slab->node);
}

/* A place in the table with no chunk, or SLAB_NONE. */
static uint32_t vacant_place(struct slab *slab)
{
    uint32_t count = slab->chunk_count;
    /* With n chunks allocated, the first n places are usually taken, so the search starts at n. */
    for (uint32_t tried = 0, held = slab->capacity >> slab->shift; held < count; tried++) {
        uint32_t place = (held + tried) % count;
        if (!slab->chunks[place].slots)
            return place;
    }
    uint32_t larger = count ? count * 2 : 4;
    struct slab_chunk *chunks =
        rota__memory_resize(slab->memory, slab->chunks, larger * sizeof *chunks);
    if (!chunks)
        return SLAB_NONE;
    for (uint32_t i = count; i < larger; i++)
        chunks[i] = (struct slab_chunk){0};
    slab->chunks = chunks;
    slab->chunk_count = larger;
    return count;
}

bool rota__slab_grow(struct slab *slab)
{
    uint32_t place = slab->capacity < MAX_CAPACITY ? vacant_place(slab) : SLAB_NONE;
    char *slots = place == SLAB_NONE ? NULL : memory_alloc(slab->memory, chunk_bytes(slab));
    if (!slots)
        return false;
    POISON(slots, chunk_bytes(slab));
    slab->chunks[place] = (struct slab_chunk){slots, .free = SLAB_NONE, .next_open = slab->open};
    slab->open = place;
    slab->capacity += chunk_slots(slab);
    return true;
}

bool rota__slab_reserve(struct slab *slab, uint32_t count)
{
    while (slab->capacity < count) {
        if (!rota__slab_grow(slab))
            return false;
    }
    slab->reserved = count;
    return true;
}

/* Returns whether a later trim could give back more. Stops giving back once *budget, in bytes, is
 * spent. */
static bool trim(struct slab *slab, ptrdiff_t *budget)
{
    ASSERT(totals_match_chunks(slab));
    uint32_t needed = LARGER(slab->peak, slab->reserved);
    bool spare = false;
    slab->peak = slab->live;
    slab->open = SLAB_NONE;
    /* From the top down, so that the lowest chunks fill first and the highest can empty. */
    for (uint32_t i = slab->chunk_count; i-- > 0;) {
        struct slab_chunk *chunk = &slab->chunks[i];
        if (!chunk->slots || chunk->live == chunk_slots(slab))
            continue;
        uint32_t without = slab->capacity - chunk_slots(slab);
        if (chunk->live == 0 && without >= needed && *budget > 0) {
            *budget -= (ptrdiff_t)chunk_bytes(slab);
            rota__memory_discard(slab->memory, chunk->slots, chunk_bytes(slab));
            free_chunk(slab, chunk);
            slab->capacity = without;
            continue;
        }
        spare |= chunk->live == 0 && without >= slab->reserved;
        chunk->next_open = slab->open;
        slab->open = i;
    }
    return spare;
}

bool rota__slab_trim_all(struct memory *memory)
{
    ptrdiff_t budget = MOST_TRIMMED;
    LIST_FOR_EACH (&memory->slabs, struct slab, node, slab)
        memory->surplus |= trim(slab, &budget);
    return budget > 0;
}

uint32_t rota__slab_index_limit(const struct slab *slab)
{
    uint32_t count = slab->chunk_count;
    while (count > 0 && !slab->chunks[count - 1].slots)
        count--;
    return count << slab->shift;
}

void *rota__slab_next(const struct slab *slab, uint32_t *index)
{
    for (uint32_t number; (number = *index >> slab->shift) < slab->chunk_count;) {
        const struct slab_chunk *chunk = &slab->chunks[number];
        for (uint32_t offset = slab_offset(slab, *index); offset < chunk->used; offset++) {
            uint32_t *object = slab_slot(slab, chunk, offset);
            if (*object) {
                *index = number << slab->shift | offset;
                return object;
            }
        }
        *index = (number + 1) << slab->shift;
    }
    return NULL;
}
