/* File operations as io_uring requests. */
#include "backends/file.h"
#include "backends/uring.h"
#include "base/compiler.h"

#include <liburing.h>

void rota__uring_prepare_file(struct io_uring_sqe *sqe, struct operation *operation)
{
    const struct file_operation *file = CONTAINER_OF(operation, struct file_operation, base);
    if (file->call == FILE_READ)
        io_uring_prep_read(sqe, operation->fd, file->buffer, (unsigned)file->size, file->offset);
    else
        io_uring_prep_write(sqe, operation->fd, file->buffer, (unsigned)file->size, file->offset);
}
