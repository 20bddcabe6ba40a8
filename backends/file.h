/* File operations, for a kernel that can carry them out without blocking the loop. */
#ifndef ROTA_BACKENDS_FILE_H
#define ROTA_BACKENDS_FILE_H

#include "backends/backend.h"

enum file_call { FILE_READ, FILE_WRITE };

/* Everything that it points to stays put until it completes. */
struct file_operation {
    struct operation base;
    enum file_call call;
    void *buffer;
    size_t size;
    int64_t offset;
};

#endif
