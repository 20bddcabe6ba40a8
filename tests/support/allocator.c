/* An allocator that counts, and fails on request. */
#include "harness.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef union {
    size_t size;
    max_align_t alignment;
} header;

static atomic_size_t calls;
static atomic_size_t bytes;
static atomic_size_t failing_call;

static void *reallocate(void *block, size_t size, void *arg)
{
    (void)arg;
    header *old = block ? (header *)block - 1 : NULL;
    size_t old_size = old ? old->size : 0;
    if (size == 0) {
        bytes -= old_size;
        free(old);
        return NULL;
    }
    if (++calls == failing_call)
        return NULL;
    header *fresh = realloc(old, sizeof *fresh + size);
    if (!fresh)
        return NULL;
    fresh->size = size;
    bytes += size - old_size;
    return fresh + 1;
}

const rota_allocator counting_allocator = {reallocate, NULL};

size_t allocations_made(void)
{
    return calls;
}

size_t bytes_allocated(void)
{
    return bytes;
}

void fail_allocation(size_t n)
{
    failing_call = n ? calls + n : 0;
}

bool allocation_failed(void)
{
    return failing_call != 0 && calls >= failing_call;
}
