/* Memory for stacks. Addresses and sizes are whole numbers of pages. */
#ifndef ROTA_OS_STACK_H
#define ROTA_OS_STACK_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

/* NULL on failure. */
void *rota__stack_map(size_t size);
void rota__stack_unmap(void *start, size_t size);

/* Makes a guard that works everywhere, and costs a mapping of its own. */
bool rota__stack_protect(void *start, size_t size);

/* Makes one or more guards of markers in the page tables, which cost no mapping. Linux 6.13 and
 * later can, unless the memory is locked. Returns true only if the guards are known to work. */
bool rota__stack_mark(const struct iovec *guards, size_t count);
/* Removes a range's markers and frees its pages. Linux 6.14 and later also free its page tables, if
 * they have CONFIG_PT_RECLAIM. */
void rota__stack_clear(void *start, size_t size);

/* How many mappings the process may have; SIZE_MAX where no limit is known. */
size_t rota__mapping_limit(void);
/* How many it has; 0 if that is unknown. This takes time in proportion to the result. */
size_t rota__mapping_count(void);

#endif
