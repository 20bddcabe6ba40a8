#include "async/messages.h"

bool rota__messages_grow(struct messages *messages, struct memory *memory)
{
    size_t room = messages->room ? 2 * messages->room : 2;
    bool fits = room < PTRDIFF_MAX / sizeof(rota_value);
    rota_value *slots = fits ? memory_alloc(memory, room * sizeof *slots) : NULL;
    if (!slots)
        return false;
    for (size_t i = 0; i < messages->count; i++)
        slots[i] = *messages_at(messages, i);
    rota__memory_free(memory, messages->slots);
    *messages = (struct messages){slots, 0, messages->count, room};
    return true;
}

void rota__messages_destroy(struct messages messages, struct memory *memory)
{
    for (size_t i = 0; i < messages.count; i++)
        value_destroy(messages_at(&messages, i));
    rota__memory_free(memory, messages.slots);
}
