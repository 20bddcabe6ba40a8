#include "os/stack.h"

#include <sys/mman.h>

/* On Linux this keeps huge pages out. FreeBSD's flag asks for a region that grows, with a gap of
 * its own where the guard would go. */
#if defined(__linux__) || defined(__OpenBSD__)
#define STACK_FLAGS MAP_STACK
#else
#define STACK_FLAGS 0
#endif

void *rota__stack_map(size_t size, size_t guard)
{
    void *mapping =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | STACK_FLAGS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    if (mprotect(mapping, guard, PROT_NONE) == 0)
        return mapping;
    munmap(mapping, size);
    return NULL;
}

void rota__stack_unmap(void *mapping, size_t size)
{
    munmap(mapping, size);
}
