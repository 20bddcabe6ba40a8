/* Allocating promises when there are no spares, and freeing them when there are enough. */
#include "async/promise.h"

int rota__promises_open(rota_loop *loop)
{
    int error = loop_check(loop);
    return error ? error : rota__part_open(loop, &rota__promise_kind, NULL);
}

struct promise *rota__promise_add_to_slab(rota_loop *loop, uint32_t flags)
{
    if (!queue_make_room(&loop->microtasks, &loop->memory))
        return NULL;
    struct promises *promises = promises_of(loop);
    uint32_t index;
    struct promise *promise = slab_alloc(&promises->slab, &index);
    if (!promise)
        return NULL;
    loop->microtasks.reserved++;
    ASSERT(loop->microtasks.reserved == promises->slab.live);
    promise->index = index;
    return promise_reset(promises, promise, flags);
}

struct promise *rota__promise_allocate(rota_loop *loop, uint32_t flags)
{
    if (!usable_promises(loop) && rota__promises_open(loop) != 0)
        return NULL;
    return rota__promise_add_to_slab(loop, flags);
}

void rota__promise_deallocate(rota_loop *loop, const struct promise *promise)
{
    ASSERT(loop->microtasks.reserved == promises_of(loop)->slab.live);
    loop->microtasks.reserved--;
    promises_of(loop)->newest = NULL;
    slab_free(&promises_of(loop)->slab, promise->index);
}
