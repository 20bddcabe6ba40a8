/* Values: sharing them, and arrays of them. */
#ifndef ROTA_ASYNC_VALUE_H
#define ROTA_ASYNC_VALUE_H

#include "core/loop.h"

#include <string.h>

struct value_array {
    struct lifo_node node; /* while it waits to be visited */
    size_t count;
    bool has_loans; /* among its items, or theirs; see loan.h */
    rota_value items[];
};

/* A value that has several owners. */
struct shared_value {
    rota_loop *loop;
    size_t owners;
    rota_value value;
};

/* These destructors also identify their values. */
HIDDEN void rota__value_destroy_array(rota_value *value);
HIDDEN void rota__value_destroy_share(rota_value *value);
HIDDEN void rota__value_destroy_bytes(rota_value *value);

/* Owns `block`, which came from loop_alloc() and has `size` bytes. That is its result too. */
rota_value rota__value_block(rota_loop *loop, void *block, size_t size);
/* The same for a copy of `data`, followed by a NUL that is not counted; or -ENOMEM. */
rota_value rota__value_copy(rota_loop *loop, const void *data, size_t size);
/* Owns a block of `count` records, which may point into it. */
rota_value rota__value_records(rota_loop *loop, void *block, size_t count);
/* Owns a copy of `count` addresses; or is -ENOMEM. */
rota_value rota__value_addresses(rota_loop *loop, const rota_address *addresses, size_t count);
HIDDEN void rota__value_destroy_addresses(rota_value *value);
/* Stores a copy for a second owner, or -ENOMEM. The destructor runs when the last copy is freed. */
void rota__value_share(rota_loop *loop, rota_value *value, rota_value *copy);
/* A value that owns `count` zeroed items; or -ENOMEM. */
rota_value rota__value_array(rota_loop *loop, size_t count);

static inline struct value_array *array_of(const rota_value *value)
{
    return CONTAINER_OF(value->items, struct value_array, items);
}

static inline rota_value plain_value(int64_t result)
{
    return (rota_value){.result = result};
}

/* A value in registers. The program may have just written a value field by field, and may read one
 * with 16-byte moves. A load that spans two recent stores stalls the processor, so this reads a
 * word at a time and writes two at a time. With plain struct copies, a step of promise/chain/1000
 * in rota-micro takes 17 ns instead of 8. */
#ifdef __LP64__
typedef uint64_t __attribute__((may_alias)) value_word;
typedef uint64_t __attribute__((vector_size(16), aligned(8), may_alias)) value_pair;
_Static_assert(sizeof(rota_value) == 5 * sizeof(value_word), "a value is five words");

typedef struct {
    value_pair first;
    value_pair second;
    void *owner;
} loaded_value;

static ALWAYS_INLINE loaded_value value_load(const rota_value *from)
{
    const volatile value_word *words = (const volatile value_word *)(const void *)from;
    return (loaded_value){{words[0], words[1]}, {words[2], words[3]}, from->owner};
}

static ALWAYS_INLINE loaded_value value_in_registers(rota_value value)
{
    return (loaded_value){{(uint64_t)value.result, (uintptr_t)value.data},
                          {value.size, (uintptr_t)value.destroy},
                          value.owner};
}

static ALWAYS_INLINE void value_store(rota_value *to, loaded_value value)
{
    ((value_pair *)(void *)to)[0] = value.first;
    ((value_pair *)(void *)to)[1] = value.second;
    to->owner = value.owner;
}
#else
typedef rota_value loaded_value;

static inline loaded_value value_load(const rota_value *from)
{
    return *from;
}

static inline loaded_value value_in_registers(rota_value value)
{
    return value;
}

static inline void value_store(rota_value *to, loaded_value value)
{
    *to = value;
}
#endif

static ALWAYS_INLINE void value_move(rota_value *to, const rota_value *from)
{
    value_store(to, value_load(from));
}

static ALWAYS_INLINE void value_set_plain(rota_value *to, int64_t result)
{
    value_store(to, value_in_registers(plain_value(result)));
}

/* As rota__value_copy(). */
static ALWAYS_INLINE void value_copy_bytes(rota_loop *loop, rota_value *to, const void *data,
                                           size_t size)
{
    char *copy = block_alloc_briefly(&loop->blocks, size + 1);
    if (UNLIKELY(!copy)) {
        *to = plain_value(-ENOMEM);
        return;
    }
    rota_value value = {(int64_t)size, {{copy, size}}, rota__value_destroy_bytes, loop};
    value_store(to, value_in_registers(value));
    copy[size] = '\0';
    memcpy(copy, data, size);
}

static inline void value_destroy(rota_value *value)
{
    if (UNLIKELY(value->destroy))
        value->destroy(value);
}

#endif
