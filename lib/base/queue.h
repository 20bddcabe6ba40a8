/* Callbacks, first in and first out, in a ring that grows. */
#ifndef ROTA_BASE_QUEUE_H
#define ROTA_BASE_QUEUE_H

#include "base/compiler.h"
#include "base/memory.h"

struct call {
    rota_fn *fn;
    void *arg;
};

/* All zero is an empty queue. Positions count up for ever, so one also names its call. */
struct queue {
    struct call *calls;
    uint64_t head;
    uint64_t tail;
    size_t capacity; /* a power of two, or 0 */
    size_t reserved; /* room promised to pushes that must not fail */
    uint64_t trimmed_at;
};

/* Doubles the capacity. */
bool rota__queue_grow(struct queue *queue, struct memory *memory);
/* Gives back some room if most of it is unused. */
void rota__queue_trim(struct queue *queue, struct memory *memory);

static inline bool queue_is_empty(const struct queue *queue)
{
    return queue->head == queue->tail;
}

static inline bool queue_is_full(const struct queue *queue)
{
    return queue->tail - queue->head + queue->reserved == queue->capacity;
}

static inline struct call *queue_at(const struct queue *queue, uint64_t position)
{
    return &queue->calls[position & (queue->capacity - 1)];
}

/* The queue must not be full. */
static inline void queue_push(struct queue *queue, rota_fn *fn, void *arg)
{
    *queue_at(queue, queue->tail++) = (struct call){fn, arg};
}

static inline struct call queue_pop(struct queue *queue)
{
    return *queue_at(queue, queue->head++);
}

/* How many calls have not been cancelled, which clears their `fn`. */
static inline size_t queue_live_calls(const struct queue *queue)
{
    size_t count = 0;
    for (uint64_t position = queue->head; position != queue->tail; position++)
        count += queue_at(queue, position)->fn != NULL;
    return count;
}

static inline bool queue_make_room(struct queue *queue, struct memory *memory)
{
    return LIKELY(!queue_is_full(queue)) || rota__queue_grow(queue, memory);
}

#endif
