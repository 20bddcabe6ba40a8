#include "config.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *system_reallocate(void *block, size_t size, void *arg)
{
    (void)arg;
    if (size)
        return realloc(block, size);
    free(block);
    return NULL;
}

void rota__memory_init(struct memory *memory, rota_allocator allocator)
{
    if (!allocator.reallocate)
        allocator.reallocate = system_reallocate;
    *memory = (struct memory){.allocator = allocator};
}

void *rota__memory_resize(struct memory *memory, void *block, size_t size)
{
    return memory->allocator.reallocate(block, size, memory->allocator.arg);
}

void *rota__memory_zeroed(struct memory *memory, size_t size)
{
    void *block = memory_alloc(memory, size);
    return block ? memset(block, 0, size) : NULL;
}

void rota__memory_free(struct memory *memory, void *block)
{
    if (block)
        memory->allocator.reallocate(block, 0, memory->allocator.arg);
}

void rota__memory_discard(struct memory *memory, void *start, size_t size)
{
    /* A program's own allocator decides for itself what goes back. */
    if (memory->allocator.reallocate != system_reallocate)
        return;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t skipped = -(uintptr_t)start & (page - 1);
    if (size >= skipped + page)
        madvise((char *)start + skipped, (size - skipped) & ~(page - 1), DISCARD_ADVICE);
}
