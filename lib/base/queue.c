#include "base/queue.h"

enum { FIRST_CAPACITY = 256, KEPT_CAPACITY = 4096 };

static bool resize(struct queue *queue, struct memory *memory, size_t capacity)
{
    ASSERT((capacity & (capacity - 1)) == 0);
    ASSERT(capacity >= queue->tail - queue->head && capacity >= queue->reserved);
    struct queue old = *queue;
    struct call *calls = memory_alloc(memory, capacity * sizeof *calls);
    if (!calls)
        return false;
    queue->calls = calls;
    queue->capacity = capacity;
    for (uint64_t position = old.head; position != old.tail; position++)
        *queue_at(queue, position) = *queue_at(&old, position);
    if (capacity < old.capacity)
        rota__memory_discard(memory, old.calls, old.capacity * sizeof *calls);
    rota__memory_free(memory, old.calls);
    memory->surplus |= capacity > KEPT_CAPACITY;
    return true;
}

bool rota__queue_grow(struct queue *queue, struct memory *memory)
{
    return resize(queue, memory, queue->capacity ? queue->capacity * 2 : FIRST_CAPACITY);
}

void rota__queue_trim(struct queue *queue, struct memory *memory)
{
    if (queue->capacity <= KEPT_CAPACITY)
        return;
    /* A queue that went half way round since the last trim is in steady use. */
    bool busy = queue->head - queue->trimmed_at >= queue->capacity / 2;
    queue->trimmed_at = queue->head;
    memory->surplus |= busy;

    size_t needed = (size_t)(queue->tail - queue->head) + queue->reserved;
    size_t capacity = queue->capacity;
    while (capacity > KEPT_CAPACITY && capacity / 4 > needed)
        capacity /= 2;
    if (!busy && capacity < queue->capacity)
        resize(queue, memory, capacity);
}
