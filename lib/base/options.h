/* Reading the public option structs. */
#ifndef ROTA_BASE_OPTIONS_H
#define ROTA_BASE_OPTIONS_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

#define OR_DEFAULT(value, fallback) ((value) ? (value) : (fallback))

/* Later versions take new options from `reserved`. One that is set cannot be honoured here, and
 * the call fails with -ENOTSUP. */
#define HAS_UNKNOWN_OPTION(options) any_word_set((options)->reserved, COUNT_OF((options)->reserved))

static inline bool any_word_set(const uint64_t *words, size_t count)
{
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++)
        all |= words[i];
    return all != 0;
}

#endif
