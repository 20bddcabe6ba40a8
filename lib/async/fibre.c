#include "async/fibre.h"

#include "core/handle.h"
#include "os/stack.h"

enum {
    DEFAULT_STACK = 256 << 10,
    SMALLEST_STACK = 16 << 10,
    LARGEST_STACK = 1 << 30,
    /* Costs only address space, and catches a frame with a large array that a page would not. */
    GUARD_SIZE = 64 << 10,
    /* Stacks start at different offsets in their top page, lest they all share a few cache sets. */
    CACHE_LINE = 64,
    OFFSETS = 32,
};

struct pool {
    struct fibre *idle;
    size_t count;
    size_t idle_count;
    size_t least_idle; /* since the last trim */
    size_t stack_size;
    unsigned made;
};

static void destroy_idle(struct pool *pool, size_t count)
{
    for (; count; count--) {
        struct fibre *fibre = pool->idle;
        pool->idle = fibre->next_idle;
        pool->idle_count--;
        pool->count--;
        context_enter(&fibre->context);
        rota__context_destroy(&fibre->context);
        rota__stack_unmap(fibre->mapping, fibre->mapped);
    }
    pool->least_idle = pool->idle_count;
}

static int open_pool(rota_loop *loop, void *state)
{
    (void)loop;
    ((struct pool *)state)->stack_size = DEFAULT_STACK;
    return 0;
}

static void trim_pool(rota_loop *loop, void *state)
{
    struct pool *pool = state;
    destroy_idle(pool, pool->least_idle);
    if (pool->idle)
        loop->memory.surplus = true;
}

static void close_pool(rota_loop *loop, void *state)
{
    (void)loop;
    struct pool *pool = state;
    destroy_idle(pool, pool->idle_count);
}

static void tally_pool(rota_loop *loop, void *state, rota_stats *stats)
{
    (void)loop;
    const struct pool *pool = state;
    rota__stats_count(stats, "async function", pool->count - pool->idle_count);
}

static struct kind pool_kind = {
    .tally = tally_pool,
    .state_size = sizeof(struct pool),
    .open = open_pool,
    .trim = trim_pool,
    .close = close_pool,
};

static int find_pool(rota_loop *loop, struct pool **pool)
{
    void *state = NULL;
    int error = loop_check(loop);
    if (!error)
        error = rota__part_open(loop, &pool_kind, &state);
    *pool = state;
    return error;
}

static size_t mapped_size(const struct pool *pool)
{
    return GUARD_SIZE + pool->stack_size + (size_t)OFFSETS * CACHE_LINE + sizeof(struct fibre);
}

static int make_fibre(rota_loop *loop, struct pool *pool, void (*main)(struct context *context),
                      struct fibre **result)
{
    size_t mapped = mapped_size(pool);
    char *mapping = rota__stack_map(mapped, GUARD_SIZE);
    if (!mapping)
        return -ENOMEM;
    /* The mapping runs to the end of a page, which is at least this well aligned. */
    size_t end = (mapped + 4095) & ~(size_t)4095;
    size_t top = (end - sizeof(struct fibre)) / CACHE_LINE * CACHE_LINE -
                 (size_t)(pool->made++ % OFFSETS) * CACHE_LINE;
    struct fibre *fibre = (void *)(mapping + top);
    int error = rota__context_init(&fibre->context, mapping + GUARD_SIZE, top - GUARD_SIZE, main);
    if (error) {
        rota__stack_unmap(mapping, mapped);
        return error;
    }
    pool->count++;
    fibre->loop = loop;
    fibre->mapping = mapping;
    fibre->mapped = mapped;
    *result = fibre;
    return 0;
}

int rota__fibre_take(rota_loop *loop, void (*main)(struct context *context), struct fibre **fibre)
{
    struct pool *pool;
    int error = find_pool(loop, &pool);
    if (error)
        return error;
    if (!pool->idle)
        return make_fibre(loop, pool, main, fibre);
    *fibre = pool->idle;
    pool->idle = pool->idle->next_idle;
    pool->idle_count--;
    pool->least_idle = SMALLER(pool->least_idle, pool->idle_count);
    return 0;
}

void rota__fibre_give_back(struct fibre *fibre)
{
    /* The pool may have closed before the last functions of a loop that is being freed unwind. */
    struct pool closed = {.count = 1};
    rota_loop *loop = fibre->loop;
    struct pool *pool = loop->freeing ? &closed : part_state(loop, &pool_kind);
    fibre->next_idle = pool->idle;
    pool->idle = fibre;
    pool->idle_count++;
    if (fibre->mapped != mapped_size(pool))
        destroy_idle(pool, 1);
    else if (pool->idle_count > 1)
        loop->memory.surplus = true;
}

int rota_async_set_stack_size(rota_loop *loop, size_t size)
{
    if (size && (size < SMALLEST_STACK || size > LARGEST_STACK))
        return -EINVAL;
    struct pool *pool;
    int error = find_pool(loop, &pool);
    if (error)
        return error;
    pool->stack_size = size ? size : DEFAULT_STACK;
    destroy_idle(pool, pool->idle_count);
    return 0;
}
