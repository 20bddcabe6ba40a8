/* What rota's cases for files, signals and children share with their rivals'. */
#ifndef BENCH_MICRO_SYSTEM_H
#define BENCH_MICRO_SYSTEM_H

#include "micro.h"

enum { MICRO_FILE_SIZE = 4 << 20, MICRO_SMALL_FILE = 4096, MICRO_DEPTH = 32 };

#define MICRO_READ_SIZES 512, 65536, MICRO_FILE_SIZE
/* Requests in flight at once. */
#define MICRO_DEPTHS 1, MICRO_DEPTH
/* Megabytes that the parent has touched. */
#define MICRO_PARENT_SIZES 1, 128
#define MICRO_PROGRAM "true"

/* The path of a cached file of this size, which lasts until the next call or the exit. */
const char *micro_file(size_t size);
/* Memory that is resident, for free(). */
void *micro_touched(size_t size);

/* Where a write goes: a counter that falls steps upwards through the file, again and again. */
static inline int64_t micro_page_offset(int64_t remaining)
{
    return MICRO_FILE_SIZE - (remaining * MICRO_SMALL_FILE) % MICRO_FILE_SIZE;
}

#endif
