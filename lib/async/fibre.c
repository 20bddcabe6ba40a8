#include "async/fibre.h"

#include "async/stack_pool.h"
#include "core/handle.h"

enum {
    DEFAULT_STACK = 256 << 10,
    SMALLEST_STACK = 16 << 10,
    LARGEST_STACK = 1 << 30,
    /* Stacks start at different offsets in their top page, or they would all share a few cache
       sets. */
    CACHE_LINE = 64,
    OFFSETS = 32,
};

/* A loop's state. */
struct fibres {
    struct lifo idle;
    size_t count;
    size_t idle_count;
    size_t least_idle; /* the lowest `idle_count` since the last trim */
    struct stack_pool stacks;
    unsigned made;
};

/* `fibres` is NULL once the part has closed. */
static void destroy_fibre(struct fibres *fibres, struct fibre *fibre)
{
    ASSERT(!fibre->promise);
    context_enter(&fibre->context);
    rota__context_destroy(&fibre->context);
    if (fibres) {
        fibres->count--;
        rota__stack_give_back(&fibres->stacks, fibre->arena, fibre);
    } else {
        rota__stack_abandon(&fibre->loop->memory, fibre->arena, fibre);
    }
}

static struct fibre *take_idle(struct fibres *fibres)
{
    ASSERT(fibres->idle.first && fibres->idle_count > 0 && fibres->idle_count <= fibres->count);
    struct fibre *fibre = CONTAINER_OF(lifo_pop(&fibres->idle), struct fibre, idle_node);
    ASSERT(!fibre->promise && !fibre->returned);
    fibres->idle_count--;
    fibres->least_idle = SMALLER(fibres->least_idle, fibres->idle_count);
    return fibre;
}

static void destroy_idle(struct fibres *fibres)
{
    while (fibres->idle.first)
        destroy_fibre(fibres, take_idle(fibres));
}

/* The size of stack that leaves a function `usable` bytes. */
static size_t with_overhead(size_t usable)
{
    return usable + CONTEXT_OVERHEAD + (size_t)OFFSETS * CACHE_LINE + sizeof(struct fibre);
}

static int open_fibres(rota_loop *loop, void *state)
{
    struct fibres *fibres = state;
    rota__stack_pool_init(&fibres->stacks, &loop->memory, with_overhead(DEFAULT_STACK));
    return 0;
}

/* Returns false if nothing was left to do. The fibres go first, so that most arenas are unmapped
 * whole instead of being cleared slot by slot. */
static bool trim_one(struct fibres *fibres)
{
    if (!fibres->least_idle)
        return rota__stack_pool_trim(&fibres->stacks);
    fibres->least_idle--;
    destroy_fibre(fibres, take_idle(fibres));
    return true;
}

static void trim_fibres(rota_loop *loop, void *state)
{
    struct fibres *fibres = state;
    int64_t end = clock_now() + TRIM_SLICE;
    while (trim_one(fibres)) {
        if (clock_now() >= end) {
            rota__trim_again_soon(loop);
            return;
        }
    }
    fibres->least_idle = fibres->idle_count;
    if (fibres->idle.first)
        loop->memory.surplus = true;
}

static void close_fibres(rota_loop *loop, void *state)
{
    (void)loop;
    destroy_idle(state);
}

static void tally_fibres(rota_loop *loop, void *state, rota_stats *stats)
{
    (void)loop;
    const struct fibres *fibres = state;
    rota__stats_count(stats, "async function", fibres->count - fibres->idle_count);
}

static struct kind fibre_kind = {
    .tally = tally_fibres,
    .state_size = sizeof(struct fibres),
    .open = open_fibres,
    .trim = trim_fibres,
    .close = close_fibres,
};

static int find_fibres(rota_loop *loop, struct fibres **fibres)
{
    void *state = NULL;
    int error = loop_check(loop);
    if (!error)
        error = rota__part_open(loop, &fibre_kind, &state);
    *fibres = state;
    return error;
}

static int make_fibre(rota_loop *loop, struct fibres *fibres, void (*main)(struct context *context),
                      struct fibre **result)
{
    struct arena *arena;
    char *bottom = rota__stack_take(&fibres->stacks, &arena);
    if (!bottom)
        return -ENOMEM;
    size_t size = fibres->stacks.stack_size;
    size_t top = (size - sizeof(struct fibre)) / CACHE_LINE * CACHE_LINE -
                 (size_t)(fibres->made++ % OFFSETS) * CACHE_LINE;
    struct fibre *fibre = (void *)(bottom + top);
    *fibre = (struct fibre){.loop = loop, .arena = arena, .stack_size = size};
    int error = rota__context_init(&fibre->context, bottom, top, main);
    if (error) {
        rota__stack_give_back(&fibres->stacks, arena, fibre);
        return error;
    }
    fibres->count++;
    *result = fibre;
    return 0;
}

int rota__fibre_take(rota_loop *loop, void (*main)(struct context *context), struct fibre **fibre)
{
    struct fibres *fibres;
    int error = find_fibres(loop, &fibres);
    if (error)
        return error;
    if (!fibres->idle.first)
        return make_fibre(loop, fibres, main, fibre);
    *fibre = take_idle(fibres);
    return 0;
}

void rota__fibre_give_back(struct fibre *fibre)
{
    ASSERT(!fibre->promise && !fibre->returned);
    rota_loop *loop = fibre->loop;
    /* The part may have closed before the last functions of a loop that is being freed return. */
    struct part *part = part_find(loop, &fibre_kind);
    struct fibres *fibres = part ? (void *)part->state : NULL;
    if (UNLIKELY(!fibres || fibre->stack_size != fibres->stacks.stack_size)) {
        destroy_fibre(fibres, fibre);
        loop->memory.surplus = true;
        return;
    }
    lifo_push(&fibres->idle, &fibre->idle_node);
    if (++fibres->idle_count > 1)
        loop->memory.surplus = true;
}

int rota_async_set_stack_size(rota_loop *loop, size_t size)
{
    if (size && (size < SMALLEST_STACK || size > LARGEST_STACK))
        return -EINVAL;
    struct fibres *fibres;
    int error = find_fibres(loop, &fibres);
    if (error)
        return error;
    rota__stack_pool_set_size(&fibres->stacks, with_overhead(size ? size : DEFAULT_STACK));
    destroy_idle(fibres);
    if (fibres->count)
        loop->memory.surplus = true; /* the stacks just given back may share arenas with others */
    return 0;
}
