/* Keeps the stacks of all loops from using up the process's mappings. A process that has none left
 * can neither start a thread nor grow its heap. Any thread may call these functions. */
#ifndef ROTA_ASYNC_MAPPING_BUDGET_H
#define ROTA_ASYNC_MAPPING_BUDGET_H

#include <stdbool.h>
#include <stddef.h>

/* Returns whether the caller may make this many mappings. */
bool rota__mappings_claim(size_t count);
void rota__mappings_release(size_t count);

#endif
