/* Memory for stacks. */
#ifndef ROTA_OS_STACK_H
#define ROTA_OS_STACK_H

#include <stddef.h>

/* Zeroed, with its lowest `guard` bytes, a whole number of pages, inaccessible. NULL on failure. */
void *rota__stack_map(size_t size, size_t guard);
void rota__stack_unmap(void *mapping, size_t size);

#endif
