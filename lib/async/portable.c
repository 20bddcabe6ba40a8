#include "async/portable.h"

#include "async/received_bytes.h"
#include "async/value.h"

#include <stdlib.h>
#include <string.h>

static void free_copy(rota_value *value)
{
    free(value->data);
}

static int copy_bytes(rota_value *value, size_t size)
{
    char *copy = malloc(size + 1);
    if (!copy)
        return -ENOMEM;
    memcpy(copy, value->data, size);
    copy[size] = '\0';
    rota_value original = *value;
    value->data = copy;
    value->destroy = free_copy;
    value->owner = NULL;
    value_destroy(&original);
    return 0;
}

int rota__value_make_portable(rota_loop *loop, rota_value *value)
{
    if (!value->destroy)
        return 0;
    bool is_share = value->destroy == rota__value_destroy_share;
    const rota_value *real = is_share ? &((struct shared_value *)value->owner)->value : value;
    if (real->destroy == rota__value_destroy_bytes || rota__value_is_received(real))
        return copy_bytes(value, value->size);
    if (real->destroy == rota__value_destroy_addresses)
        return copy_bytes(value, value->count * sizeof(rota_address));
    return is_share || value->owner == loop || value->handle.loop == loop ? -EXDEV : 0;
}
