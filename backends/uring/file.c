/* File operations as io_uring requests. */
#include "os/file.h"

#include "backends/uring/ring.h"
#include "os/linux_calls.h"
#include "os/system.h"

#include <unistd.h>

void rota__uring_prepare_file(struct io_uring_sqe *sqe, struct operation *operation)
{
    const struct file_call *call = CONTAINER_OF(operation, struct file_operation, base)->call;
    switch (call->type) {
    case FILE_READ:
        io_uring_prep_read(sqe, call->fd, call->buffer, call->size, call->offset);
        break;
    case FILE_WRITE:
        io_uring_prep_write(sqe, call->fd, call->buffer, call->size, call->offset);
        break;
    case FILE_STAT:
        io_uring_prep_statx(sqe, call->path ? AT_FDCWD : call->fd, call->path ? call->path : "",
                            call->path ? AT_NO_AUTOMOUNT : AT_EMPTY_PATH, STATX_BASIC_STATS,
                            call->buffer);
        break;
    case FILE_SYNC:
        io_uring_prep_fsync(sqe, call->fd, 0);
        break;
    case FILE_RENAME:
        io_uring_prep_renameat(sqe, AT_FDCWD, call->path, AT_FDCWD, call->new_path, 0);
        break;
    case FILE_MKDIR:
        io_uring_prep_mkdirat(sqe, AT_FDCWD, call->path, call->mode);
        break;
    default:
        io_uring_prep_unlinkat(sqe, AT_FDCWD, call->path,
                               call->type == FILE_RMDIR ? AT_REMOVEDIR : 0);
    }
}

/* A closed ring drops its registered files only after its last request has ended. So a pipe whose
 * one writer is registered there hangs up exactly then. */
int rota__uring_open_file_fence(struct backend *backend)
{
    if (has_host(uring_of(backend)))
        return -ENOTSUP;
    int fds[2];
    int error = rota__pipe(fds);
    if (error)
        return error;
    error = io_uring_register(uring_of(backend)->ring.ring_fd, IORING_REGISTER_FILES, &fds[1], 1);
    close(fds[1]);
    if (error)
        close(fds[0]);
    return error ? error : fds[0];
}
