/* Values: sharing them, and lists of them. */
#ifndef ROTA_ASYNC_VALUE_H
#define ROTA_ASYNC_VALUE_H

#include "async/inline.h"
#include "core/loop.h"

/* The destructor that marks a value made by rota_result_of(). */
HIDDEN void rota__value_drop_promise(rota_value *value);

/* A second owner's copy, or -ENOMEM. The destructor runs when the last copy is freed. */
rota_value rota__value_share(rota_loop *loop, rota_value *value);
/* `count` zeroed items, which it owns; or -ENOMEM. */
rota_value rota__value_list(rota_loop *loop, size_t count);

static inline rota_value plain_value(int64_t result)
{
    return (rota_value){.result = result};
}

/* Reads a word at a time and writes two. A load that spans two recent stores stalls the processor,
 * and the program's code may have written the value by fields and may read it in wide moves. */
static ALWAYS_INLINE void value_move(rota_value *to, const rota_value *from)
{
#ifdef __LP64__
    typedef uint64_t __attribute__((may_alias)) word;
    typedef uint64_t __attribute__((vector_size(16), aligned(8), may_alias)) pair;
    _Static_assert(sizeof *from == 5 * sizeof(word), "a value is five words");
    const volatile word *words = (const volatile word *)(const void *)from;
    ((pair *)(void *)to)[0] = (pair){words[0], words[1]};
    ((pair *)(void *)to)[1] = (pair){words[2], words[3]};
    to->owner = from->owner;
#else
    *to = *from;
#endif
}

static inline void value_destroy(rota_value *value)
{
    if (UNLIKELY(value->destroy))
        value->destroy(value);
}

#endif
