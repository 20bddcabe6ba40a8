#include "famine.h"

#include "choices.h"
#include "core/loop.h"
#include "tests/support/harness.h"

static _Atomic bool famine;
static const rota_loop *watched;
static pthread_t owner;

static void check_not_in_use(const void *block)
{
    if (block == watched)
        watched = NULL;
    for (size_t i = 0; watched && i < BLOCK_CLASSES; i++) {
        const struct slab *slab = &watched->blocks.classes[i];
        EXPECT(block != slab->chunks || slab->live == 0);
    }
}

static void *reallocate(void *block, size_t size, void *arg)
{
    if (size == 0 && pthread_equal(pthread_self(), owner))
        check_not_in_use(block);
    return famine && size ? NULL : counting_allocator.reallocate(block, size, arg);
}

const rota_allocator strict_allocator = {reallocate, NULL};

static void list_open_chunks(struct slab *slab)
{
    for (uint32_t i = slab->chunk_count; i-- > 0;) {
        struct slab_chunk *chunk = &slab->chunks[i];
        if (chunk->slots && chunk->live >> slab->shift == 0) {
            chunk->next_open = slab->open;
            slab->open = i;
        }
    }
}

void set_famine(rota_loop *hungry, bool on)
{
    if (!pthread_equal(pthread_self(), owner))
        owner = pthread_self();
    watched = hungry;
    struct lifo slabs = hungry ? hungry->memory.slabs : (struct lifo){0};
    LIST_FOR_EACH (&slabs, struct slab, node, slab) {
        slab->open = SLAB_NONE;
        if (!on || slab == &hungry->wheel.pages)
            list_open_chunks(slab);
    }
    famine = on;
}
