/* Callbacks, first in and first out, in a ring that grows. */
#ifndef ROTA_BASE_QUEUE_H
#define ROTA_BASE_QUEUE_H

#include "base/assert.h"
#include "base/memory.h"

struct call {
    rota_fn *fn;
    void *arg;
};

/* All zero is an empty queue. Positions never wrap, so a position identifies one call. */
struct queue {
    struct call *calls;
    uint64_t head;
    uint64_t tail;
    size_t capacity;     /* a power of two, or 0 */
    size_t reserved;     /* slots set aside for pushes that must not fail */
    uint64_t trimmed_at; /* `head` at the last trim */
};

/* Doubles the capacity. */
bool rota__queue_grow(struct queue *queue, struct memory *memory);
/* Gives back some room if most of it is unused. */
void rota__queue_trim(struct queue *queue, struct memory *memory);

static inline bool queue_is_empty(const struct queue *queue)
{
    return queue->head == queue->tail;
}

/* Whether a push fits without using a reserved slot. A call that is in a reserved slot counts both
 * as queued and as reserved, so the sum can exceed the capacity. */
static inline bool queue_has_room(const struct queue *queue)
{
    return LIKELY(queue->tail - queue->head + queue->reserved < queue->capacity);
}

static inline struct call *queue_at(const struct queue *queue, uint64_t position)
{
    return &queue->calls[position & (queue->capacity - 1)];
}

/* The queue has room, or the caller has reserved a slot. */
static inline void queue_push(struct queue *queue, rota_fn *fn, void *arg)
{
    ASSERT(queue->tail - queue->head < queue->capacity);
    *queue_at(queue, queue->tail++) = (struct call){fn, arg};
}

static inline struct call queue_pop(struct queue *queue)
{
    ASSERT(!queue_is_empty(queue));
    return *queue_at(queue, queue->head++);
}

/* Counts the calls that have not been cancelled. A cancelled call has a NULL `fn`. */
static inline size_t queue_live_calls(const struct queue *queue)
{
    size_t count = 0;
    for (uint64_t position = queue->head; position != queue->tail; position++)
        count += queue_at(queue, position)->fn != NULL;
    return count;
}

static inline bool queue_make_room(struct queue *queue, struct memory *memory)
{
    return queue_has_room(queue) || rota__queue_grow(queue, memory);
}

#endif
