#include "async/stack_pool.h"

#include "async/mapping_budget.h"
#include "os/stack.h"

#include <stdint.h>
#include <unistd.h>

enum {
    /* A frame with a large array could jump over a single page. On AArch64, gcc's stack probes
       assume this size. */
    GUARD_SIZE = 64 << 10,
    /* Arenas double in size between these. */
    FEWEST_SLOTS = 4,
    MOST_SLOTS = 64,
    /* Large stacks come fewer at a time, since address space may be limited. */
    LARGEST_ARENA = 64 << 20,
};

struct arena {
    struct list *list; /* the pool's `open` or `closed` */
    struct list_node node;
    struct list_node untrimmed_node;
    char *start;
    size_t stack_size;
    unsigned slots;
    unsigned mappings; /* the most that it can add to the process */
    /* One bit for each slot. */
    uint64_t used;
    uint64_t guarded;
};

static uint64_t slot_bit(size_t slot)
{
    return UINT64_C(1) << slot;
}

static uint64_t free_slots(const struct arena *arena)
{
    return ~arena->used & UINT64_MAX >> (MOST_SLOTS - arena->slots);
}

static size_t size_of_slots(size_t stack_size, size_t count)
{
    return (GUARD_SIZE + stack_size) * count;
}

static char *slot_start(const struct arena *arena, size_t slot)
{
    return arena->start + size_of_slots(arena->stack_size, slot);
}

static void unmap_arena(const struct arena *arena)
{
    rota__stack_unmap(arena->start, size_of_slots(arena->stack_size, arena->slots));
    rota__mappings_release(arena->mappings);
}

/* Returns whether it was mapped. It has no guards yet. */
static bool map_arena(struct arena *arena, unsigned slots, unsigned mappings)
{
    if (!rota__mappings_claim(mappings))
        return false;
    arena->start = rota__stack_map(size_of_slots(arena->stack_size, slots));
    if (!arena->start) {
        rota__mappings_release(mappings);
        return false;
    }
    arena->slots = slots;
    arena->mappings = mappings;
    return true;
}

static bool mark_free_slots(struct arena *arena)
{
    struct iovec guards[MOST_SLOTS];
    size_t count = 0;
    for (uint64_t left = free_slots(arena); left; left &= left - 1)
        guards[count++] = (struct iovec){slot_start(arena, __builtin_ctzll(left)), GUARD_SIZE};
    if (!rota__stack_mark(guards, count))
        return false;
    arena->guarded |= free_slots(arena);
    return true;
}

static bool map_with_markers(struct stack_pool *pool, struct arena *arena)
{
    size_t most = LARGER(LARGEST_ARENA / size_of_slots(pool->stack_size, 1), 1);
    unsigned slots = (unsigned)SMALLER(pool->next_slots, most);
    if (!slots || !map_arena(arena, slots, 1))
        return false;
    if (!mark_free_slots(arena)) {
        unmap_arena(arena);
        pool->next_slots = 0;
        return false;
    }
    pool->next_slots = SMALLER(2 * slots, MOST_SLOTS);
    return true;
}

static bool map_without_markers(struct arena *arena)
{
    if (!map_arena(arena, 1, 2))
        return false;
    if (!rota__stack_protect(arena->start, GUARD_SIZE)) {
        unmap_arena(arena);
        return false;
    }
    arena->guarded = slot_bit(0);
    return true;
}

/* `list` is NULL to take it out of the pool. */
static void move_arena(struct arena *arena, struct list *list)
{
    if (arena->list)
        list_remove(arena->list, &arena->node);
    arena->list = list;
    if (list)
        list_append(list, &arena->node);
}

static struct arena *add_arena(struct stack_pool *pool)
{
    struct arena *arena = rota__memory_zeroed(pool->memory, sizeof *arena);
    if (!arena)
        return NULL;
    arena->stack_size = pool->stack_size;
    if (!map_with_markers(pool, arena) && !map_without_markers(arena)) {
        rota__memory_free(pool->memory, arena);
        return NULL;
    }
    move_arena(arena, &pool->open);
    return arena;
}

static struct arena *first_open(const struct stack_pool *pool)
{
    return LIST_OBJECT(pool->open.first, struct arena, node);
}

/* Returns an arena with a slot that is free and guarded, or NULL. */
static struct arena *find_arena(struct stack_pool *pool)
{
    for (struct arena *arena; (arena = first_open(pool)) != NULL;) {
        if (arena->guarded & ~arena->used || mark_free_slots(arena))
            return arena;
        move_arena(arena, &pool->closed);
    }
    return add_arena(pool);
}

char *rota__stack_take(struct stack_pool *pool, struct arena **result)
{
    struct arena *arena = find_arena(pool);
    if (!arena)
        return NULL;
    ASSERT(arena->stack_size == pool->stack_size && arena->guarded & ~arena->used);
    size_t slot = __builtin_ctzll(arena->guarded & ~arena->used);
    arena->used |= slot_bit(slot);
    if (!free_slots(arena))
        move_arena(arena, &pool->closed);
    *result = arena;
    return slot_start(arena, slot) + GUARD_SIZE;
}

/* Returns whether the arena is now empty. */
static bool free_slot(struct arena *arena, const void *address)
{
    size_t slot = ((const char *)address - arena->start) / size_of_slots(arena->stack_size, 1);
    ASSERT(slot < arena->slots && arena->used & slot_bit(slot));
    arena->used &= ~slot_bit(slot);
    return !arena->used;
}

static void destroy_arena(struct memory *memory, struct arena *arena)
{
    unmap_arena(arena);
    rota__memory_free(memory, arena);
}

void rota__stack_give_back(struct stack_pool *pool, struct arena *arena, const void *address)
{
    bool untrimmed = list_contains(&pool->untrimmed, &arena->untrimmed_node);
    if (free_slot(arena, address)) {
        if (untrimmed)
            list_remove(&pool->untrimmed, &arena->untrimmed_node);
        move_arena(arena, NULL);
        destroy_arena(pool->memory, arena);
        /* The load has fallen, and whatever made markers fail may have passed. */
        pool->next_slots = FEWEST_SLOTS;
        return;
    }
    if (!untrimmed)
        list_append(&pool->untrimmed, &arena->untrimmed_node);
    if (arena->list == &pool->closed && arena->stack_size == pool->stack_size)
        move_arena(arena, &pool->open);
}

void rota__stack_abandon(struct memory *memory, struct arena *arena, const void *address)
{
    if (free_slot(arena, address))
        destroy_arena(memory, arena);
}

/* Each run of free slots is cleared whole, because a page table spans several slots and is freed
 * only by a call that covers it. */
bool rota__stack_pool_trim(struct stack_pool *pool)
{
    struct arena *arena =
        LIST_OBJECT(list_take_first(&pool->untrimmed), struct arena, untrimmed_node);
    if (!arena)
        return false;
    arena->guarded = arena->used;
    for (unsigned first = 0, end = 0; first < arena->slots; first = ++end) {
        while (end < arena->slots && !(arena->used & slot_bit(end)))
            end++;
        if (end > first)
            rota__stack_clear(slot_start(arena, first),
                              size_of_slots(arena->stack_size, end - first));
    }
    return true;
}

void rota__stack_pool_set_size(struct stack_pool *pool, size_t stack_size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    stack_size = (stack_size + page - 1) / page * page;
    if (stack_size == pool->stack_size)
        return;
    pool->stack_size = stack_size;
    pool->next_slots = FEWEST_SLOTS;
    while (pool->open.first)
        move_arena(first_open(pool), &pool->closed);
}

void rota__stack_pool_init(struct stack_pool *pool, struct memory *memory, size_t stack_size)
{
    *pool = (struct stack_pool){.memory = memory};
    rota__stack_pool_set_size(pool, stack_size);
}
