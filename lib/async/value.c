#include "async/value.h"

#include "async/promised.h"

#include <string.h>

struct shared {
    rota_loop *loop;
    size_t owners;
    rota_value value;
};

struct value_array {
    struct value_array *next_doomed;
    size_t count;
    rota_value items[];
};

rota_value rota_result(int64_t result)
{
    return plain_value(result);
}

void rota_value_free(rota_value *value)
{
    if (!value)
        return;
    value_destroy(value);
    *value = plain_value(0);
}

void rota__value_drop_promise(rota_value *value)
{
    rota_promise_drop((rota_promise){value->handle.loop, value->handle.id});
}

rota_value rota_result_of(rota_promise promise)
{
    return (rota_value){.handle = {promise.loop, promise.id}, .destroy = rota__value_drop_promise};
}

static void destroy_block(rota_value *value)
{
    loop_free(value->owner, value->data);
}

rota_value rota__value_block(rota_loop *loop, void *block, size_t size)
{
    return (rota_value){(int64_t)size, {{block, size}}, destroy_block, loop};
}

rota_value rota__value_copy(rota_loop *loop, const void *data, size_t size)
{
    char *copy = loop_alloc(loop, size + 1);
    if (!copy)
        return plain_value(-ENOMEM);
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return rota__value_block(loop, copy, size);
}

static void destroy_share(rota_value *value)
{
    struct shared *shared = value->owner;
    if (--shared->owners)
        return;
    value_destroy(&shared->value);
    loop_free(shared->loop, shared);
}

rota_value rota__value_share(rota_loop *loop, rota_value *value)
{
    if (!value->destroy)
        return *value;
    if (value->destroy != destroy_share) {
        struct shared *shared = loop_alloc(loop, sizeof *shared);
        if (!shared)
            return plain_value(-ENOMEM);
        *shared = (struct shared){loop, 1, *value};
        value->destroy = destroy_share;
        value->owner = shared;
    }
    ((struct shared *)value->owner)->owners++;
    return *value;
}

static struct value_array *list_of(const rota_value *value)
{
    return CONTAINER_OF(value->items, struct value_array, items);
}

/* Nested lists join a queue, so their depth costs no stack. */
static void destroy_list(rota_value *value)
{
    for (struct value_array *next, *list = list_of(value); list; list = next) {
        next = list->next_doomed;
        for (rota_value *item = list->items; item < list->items + list->count; item++) {
            if (item->destroy == destroy_list && item->owner == value->owner) {
                list_of(item)->next_doomed = next;
                next = list_of(item);
            } else {
                value_destroy(item);
            }
        }
        loop_free(value->owner, list);
    }
}

rota_value rota__value_list(rota_loop *loop, size_t count)
{
    bool fits = count < SIZE_MAX / 2 / sizeof(rota_value);
    struct value_array *list =
        fits ? loop_alloc(loop, sizeof *list + count * sizeof(rota_value)) : NULL;
    if (!list)
        return plain_value(-ENOMEM);
    *list = (struct value_array){.count = count};
    memset(list->items, 0, count * sizeof(rota_value));
    return (rota_value){(int64_t)count, {{list->items, count}}, destroy_list, loop};
}
