#include "choices.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

bool rough;

static bool seeded;
static uint64_t first_state;
static uint64_t state;
static const uint8_t *input;
static size_t input_left;

void choose_from_seed(uint64_t seed)
{
    seeded = true;
    first_state = state = seed;
}

void choose_from_bytes(const uint8_t *bytes, size_t size)
{
    seeded = false;
    input = bytes;
    input_left = size;
}

static uint8_t next_byte(void)
{
    if (seeded) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        return (uint8_t)(state >> 56);
    }
    if (input_left == 0)
        return 0;
    input_left--;
    return *input++;
}

size_t choose(size_t count)
{
    EXPECT(count > 0);
    size_t number = 0;
    for (size_t range = count - 1; range; range >>= 8)
        number = number << 8 | next_byte();
    return number % count;
}

bool one_in(size_t count)
{
    return choose(count) == count - 1;
}

size_t choose_size(size_t most)
{
    size_t bits = 64 - (size_t)__builtin_clzll(most);
    size_t ceiling = (size_t)2 << choose(bits);
    return 1 + choose(ceiling < most ? ceiling : most);
}

void violated(const char *file, int line, const char *invariant)
{
    fprintf(stderr, "%s:%d: expected %s\n", file, line, invariant);
    if (seeded)
        fprintf(stderr, "The seed was %" PRIu64 ".\n", first_state);
    abort();
}
