#include "async/value.h"

#include <string.h>

rota_value rota_result(int64_t result)
{
    rota_value value;
    value_set_plain(&value, result);
    return value;
}

void rota_value_free(rota_value *value)
{
    if (!value)
        return;
    if (value->destroy == rota__value_destroy_bytes)
        rota__value_destroy_bytes(value);
    else
        value_destroy(value);
    value_set_plain(value, 0);
}

void rota__value_destroy_bytes(rota_value *value)
{
    if (LIKELY(value->data))
        block_free_briefly(&((rota_loop *)value->owner)->blocks, value->data);
}

rota_value rota__value_block(rota_loop *loop, void *block, size_t size)
{
    return (rota_value){(int64_t)size, {{block, size}}, rota__value_destroy_bytes, loop};
}

static void destroy_records(rota_value *value)
{
    rota__value_destroy_bytes(value);
}

rota_value rota__value_records(rota_loop *loop, void *block, size_t count)
{
    return (rota_value){(int64_t)count, {{block, count}}, destroy_records, loop};
}

void rota__value_destroy_addresses(rota_value *value)
{
    rota__value_destroy_bytes(value);
}

rota_value rota__value_addresses(rota_loop *loop, const rota_address *addresses, size_t count)
{
    rota_value copy = rota__value_copy(loop, addresses, count * sizeof *addresses);
    if (copy.result < 0)
        return copy;
    return (rota_value){(int64_t)count, {{copy.data, count}}, rota__value_destroy_addresses, loop};
}

rota_value rota__value_copy(rota_loop *loop, const void *data, size_t size)
{
    rota_value value;
    value_copy_bytes(loop, &value, size ? data : "", size);
    return value;
}

/* Gives up a share. Returns whether it was the last, and then *value is what was shared. */
static bool take_shared(rota_value *value)
{
    struct shared_value *shared = value->owner;
    ASSERT(shared->owners > 0);
    if (--shared->owners)
        return false;
    *value = shared->value;
    loop_free(shared->loop, shared);
    return true;
}

void rota__value_destroy_share(rota_value *value)
{
    rota_value last = *value;
    if (take_shared(&last))
        value_destroy(&last);
}

void rota__value_share(rota_loop *loop, rota_value *value, rota_value *copy)
{
    if (value->destroy && value->destroy != rota__value_destroy_share) {
        struct shared_value *shared = loop_alloc(loop, sizeof *shared);
        if (!shared) {
            *copy = plain_value(-ENOMEM);
            return;
        }
        *shared = (struct shared_value){loop, 1, *value};
        value->destroy = rota__value_destroy_share;
        value->owner = shared;
    }
    if (value->destroy)
        ((struct shared_value *)value->owner)->owners++;
    *copy = *value;
}

/* Nested arrays, shared or not, are put on a list instead of being destroyed by recursion, so their
 * depth costs no stack. */
void rota__value_destroy_array(rota_value *value)
{
    struct lifo arrays = {0};
    lifo_push(&arrays, &array_of(value)->node);
    while (arrays.first) {
        struct value_array *array = CONTAINER_OF(lifo_pop(&arrays), struct value_array, node);
        for (rota_value *item = array->items; item < array->items + array->count; item++) {
            if (item->destroy == rota__value_destroy_share && !take_shared(item))
                continue;
            if (item->destroy == rota__value_destroy_array && item->owner == value->owner)
                lifo_push(&arrays, &array_of(item)->node);
            else
                value_destroy(item);
        }
        loop_free(value->owner, array);
    }
}

rota_value rota__value_array(rota_loop *loop, size_t count)
{
    bool fits = count < SIZE_MAX / 2 / sizeof(rota_value);
    struct value_array *array =
        fits ? loop_alloc(loop, sizeof *array + count * sizeof(rota_value)) : NULL;
    if (!array)
        return plain_value(-ENOMEM);
    *array = (struct value_array){.count = count};
    memset(array->items, 0, count * sizeof(rota_value));
    return (rota_value){(int64_t)count, {{array->items, count}}, rota__value_destroy_array, loop};
}
