/* Values: sharing them, and lists of them. */
#ifndef ROTA_ASYNC_VALUE_H
#define ROTA_ASYNC_VALUE_H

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

static inline void value_destroy(rota_value *value)
{
    if (UNLIKELY(value->destroy))
        value->destroy(value);
}

#endif
