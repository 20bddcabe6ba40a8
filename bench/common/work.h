/* The CPU time that a server spends on each request, written once so that all spend the same. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H

#include <stdbool.h>
#include <stddef.h>

/* `text` is a cycle such as "9x15000+1x300000": nine requests of 15,000 ns, then one of 300,000.
 * A request is `request_size` bytes. Returns false if the text is no such cycle. */
bool work_configure(const char *text, size_t request_size);
/* Whether any request takes work. */
bool work_wanted(void);
/* Does the work for `size` bytes of one request. Part of a request takes its share of the time. */
void work_do(size_t size);

#endif
