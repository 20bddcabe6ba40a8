/* The values that a channel holds, oldest first, in a ring that grows. */
#ifndef ROTA_ASYNC_MESSAGES_H
#define ROTA_ASYNC_MESSAGES_H

#include "async/value.h"

/* All zero is empty. */
struct messages {
    rota_value *slots;
    size_t head;
    size_t count;
    size_t room; /* a power of two, or 0 */
};

bool rota__messages_grow(struct messages *messages, struct memory *memory);
/* Frees the values too. The ring is a copy, since their destructors may call anything. */
void rota__messages_destroy(struct messages messages, struct memory *memory);

static inline bool messages_make_room(struct messages *messages, struct memory *memory)
{
    return LIKELY(messages->count < messages->room) || rota__messages_grow(messages, memory);
}

static inline rota_value *messages_at(const struct messages *messages, size_t position)
{
    return &messages->slots[(messages->head + position) & (messages->room - 1)];
}

/* Gives back the memory of a burst once that is over. */
static inline void messages_tidy(struct messages *messages, struct memory *memory)
{
    enum { LARGEST_KEPT = 4096 };
    if (UNLIKELY(messages->count == 0 && messages->room > LARGEST_KEPT)) {
        rota__memory_discard(memory, messages->slots, messages->room * sizeof *messages->slots);
        rota__memory_free(memory, messages->slots);
        *messages = (struct messages){0};
    }
}

/* These two need room, and return the slot to fill. */

static inline rota_value *messages_add_last(struct messages *messages)
{
    ASSERT(messages->count < messages->room);
    return messages_at(messages, messages->count++);
}

static inline rota_value *messages_add_first(struct messages *messages)
{
    ASSERT(messages->count < messages->room);
    messages->head--;
    messages->count++;
    return messages_at(messages, 0);
}

/* The slot stays as it is until something is added. */
static inline const rota_value *messages_take_first(struct messages *messages)
{
    ASSERT(messages->count > 0);
    const rota_value *first = messages_at(messages, 0);
    messages->head++;
    messages->count--;
    return first;
}

#endif
