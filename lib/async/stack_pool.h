/* A loop's supply of stacks, each with a guard below it.
 *
 * Stacks are carved from arenas. An arena is one mapping of up to 64 slots, and a slot is a guard
 * and a stack. The guards are markers (os/stack.h), so the system merges neighbouring arenas into a
 * few large mappings. Where markers do not work, or address space is too short for a whole arena,
 * an arena has one slot and costs two mappings.
 */
#ifndef ROTA_ASYNC_STACK_POOL_H
#define ROTA_ASYNC_STACK_POOL_H

#include "base/memory.h"

struct arena;

struct stack_pool {
    struct memory *memory;
    struct list open;      /* arenas that have a free slot of the present size */
    struct list closed;    /* the others */
    struct list untrimmed; /* arenas with a slot that has been given back and still has memory */
    size_t stack_size;     /* a whole number of pages */
    unsigned next_slots;   /* of the next arena; 0 after markers have failed */
};

/* The pool needs no closing: it holds nothing once every stack has been given back or abandoned. */
void rota__stack_pool_init(struct stack_pool *pool, struct memory *memory, size_t stack_size);
/* Later stacks have at least this size. */
void rota__stack_pool_set_size(struct stack_pool *pool, size_t stack_size);

/* Returns the lowest of pool->stack_size bytes, which may hold anything; or NULL. */
char *rota__stack_take(struct stack_pool *pool, struct arena **arena);
/* `address` is anywhere in the stack. An arena is unmapped when its last stack comes back. */
void rota__stack_give_back(struct stack_pool *pool, struct arena *arena, const void *address);
/* The same, for a stack whose pool no longer exists. */
void rota__stack_abandon(struct memory *memory, struct arena *arena, const void *address);

/* Frees the memory of the free slots in one arena. Returns false if there was none to free. */
bool rota__stack_pool_trim(struct stack_pool *pool);

#endif
