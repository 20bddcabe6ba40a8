/* What each fuzz target defines. libFuzzer or replay.c supplies main(). */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "tests/faults/choices.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A block of just that size, so that a sanitizer sees any read past it. The caller frees it. */
static inline char *exact_copy(const void *data, size_t size, bool terminated)
{
    char *copy = malloc(size || terminated ? size + terminated : 1);
    EXPECT(copy);
    memcpy(copy, data, size);
    if (terminated)
        copy[size] = '\0';
    return copy;
}

#endif
