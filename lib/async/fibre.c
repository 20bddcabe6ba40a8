#include "async/fibre.h"

#include "core/handle.h"
#include "os/stack.h"

enum {
    DEFAULT_STACK = 256 << 10,
    SMALLEST_STACK = 16 << 10,
    LARGEST_STACK = 1 << 30,
    /* It costs only address space. A frame with a large array could jump over a single page. */
    GUARD_SIZE = 64 << 10,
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
    size_t stack_size;
    unsigned made;
};

static void destroy_fibre(struct fibre *fibre)
{
    ASSERT(!fibre->promise);
    context_enter(&fibre->context);
    rota__context_destroy(&fibre->context);
    rota__stack_unmap(fibre->mapping, fibre->mapped);
}

static struct fibre *take_idle(struct fibres *fibres)
{
    ASSERT(fibres->idle.first && fibres->idle_count > 0 && fibres->idle_count <= fibres->count);
    struct fibre *fibre = CONTAINER_OF(lifo_pop(&fibres->idle), struct fibre, idle_node);
    ASSERT(!fibre->promise && !fibre->returned);
    fibres->idle_count--;
    return fibre;
}

static void destroy_idle(struct fibres *fibres, size_t count)
{
    for (; count; count--) {
        destroy_fibre(take_idle(fibres));
        fibres->count--;
    }
    fibres->least_idle = fibres->idle_count;
}

static int open_fibres(rota_loop *loop, void *state)
{
    (void)loop;
    ((struct fibres *)state)->stack_size = DEFAULT_STACK;
    return 0;
}

static void trim_fibres(rota_loop *loop, void *state)
{
    struct fibres *fibres = state;
    destroy_idle(fibres, fibres->least_idle);
    if (fibres->idle.first)
        loop->memory.surplus = true;
}

static void close_fibres(rota_loop *loop, void *state)
{
    (void)loop;
    struct fibres *fibres = state;
    destroy_idle(fibres, fibres->idle_count);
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

static size_t mapped_size(const struct fibres *fibres)
{
    return GUARD_SIZE + fibres->stack_size + (size_t)OFFSETS * CACHE_LINE + sizeof(struct fibre);
}

static int make_fibre(rota_loop *loop, struct fibres *fibres, void (*main)(struct context *context),
                      struct fibre **result)
{
    size_t mapped = mapped_size(fibres);
    char *mapping = rota__stack_map(mapped, GUARD_SIZE);
    if (!mapping)
        return -ENOMEM;
    /* The mapping runs to the end of a page, which is at least this well aligned. */
    size_t end = (mapped + 4095) & ~(size_t)4095;
    size_t top = (end - sizeof(struct fibre)) / CACHE_LINE * CACHE_LINE -
                 (size_t)(fibres->made++ % OFFSETS) * CACHE_LINE;
    ASSERT(top >= GUARD_SIZE + fibres->stack_size && top + sizeof(struct fibre) <= end);
    struct fibre *fibre = (void *)(mapping + top);
    int error = rota__context_init(&fibre->context, mapping + GUARD_SIZE, top - GUARD_SIZE, main);
    if (error) {
        rota__stack_unmap(mapping, mapped);
        return error;
    }
    fibres->count++;
    fibre->loop = loop;
    fibre->mapping = mapping;
    fibre->mapped = mapped;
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
    fibres->least_idle = SMALLER(fibres->least_idle, fibres->idle_count);
    return 0;
}

void rota__fibre_give_back(struct fibre *fibre)
{
    ASSERT(!fibre->promise && !fibre->returned);
    rota_loop *loop = fibre->loop;
    /* The part may have closed before the last functions of a loop that is being freed return. */
    if (UNLIKELY(loop->freeing)) {
        destroy_fibre(fibre);
        return;
    }
    struct fibres *fibres = part_state(loop, &fibre_kind);
    lifo_push(&fibres->idle, &fibre->idle_node);
    fibres->idle_count++;
    if (fibre->mapped != mapped_size(fibres))
        destroy_idle(fibres, 1); /* the stack size has been changed since it was made */
    else if (fibres->idle_count > 1)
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
    fibres->stack_size = size ? size : DEFAULT_STACK;
    destroy_idle(fibres, fibres->idle_count);
    return 0;
}
