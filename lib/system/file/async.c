/* File operations as promises. */
#include "async/promised.h"
#include "system/file/request.h"

#include <unistd.h>

static void cancel(rota_loop *loop, struct promise *promise, uint64_t id)
{
    (void)promise;
    rota_file_cancel((rota_file_request){loop, id});
}

static const struct promised_calls calls = {"a file operation", cancel};

/* The body of each _async function: makes `call` with these arguments, the last of which is its
 * callback. */
#define RETURN_PROMISE(call, loop, ...)                     \
    struct promise *promise;                                \
    rota_file_request request = {0};                        \
    int error = rota__promised_new(loop, &calls, &promise); \
    if (!error)                                             \
        error = call(loop, __VA_ARGS__, promise, &request); \
    return rota__promised_start(loop, promise, error, request.id)

/* By request if possible, so that it comes after any others on the descriptor. */
static void close_descriptor(rota_value *value)
{
    int fd = (int)value->size;
    if (rota_file_close(value->owner, fd, NULL, NULL, NULL) != 0)
        close(fd);
}

static void opened(rota_loop *loop, int fd, void *promise)
{
    rota_value value = {
        .result = fd, .size = (size_t)fd, .destroy = close_descriptor, .owner = loop};
    rota__promised_finish(loop, promise, fd < 0 ? rota_result(fd) : value);
}

static rota_value block_or_error(rota_loop *loop, int status, size_t size)
{
    return status ? rota_result(status)
                  : rota__value_block(loop, rota__file_keep_block(loop), size);
}

static void got_data(rota_loop *loop, int status, const char *data, size_t size, void *promise)
{
    (void)data;
    rota__promised_finish(loop, promise, block_or_error(loop, status, size));
}

static void got_info(rota_loop *loop, int status, const rota_file_info *info, void *promise)
{
    rota_value value = block_or_error(loop, status, sizeof *info);
    value.result = status;
    rota__promised_finish(loop, promise, value);
}

static void got_entries(rota_loop *loop, int status, const rota_file_entry *entries, size_t count,
                        void *promise)
{
    (void)entries;
    rota__promised_finish(loop, promise,
                          status ? rota_result(status)
                                 : rota__value_records(loop, rota__file_keep_block(loop), count));
}

rota_promise rota_file_open_async(rota_loop *loop, const char *path, int flags, unsigned mode)
{
    RETURN_PROMISE(rota_file_open, loop, path, flags, mode, opened);
}

rota_promise rota_file_close_async(rota_loop *loop, int fd)
{
    RETURN_PROMISE(rota_file_close, loop, fd, rota__promised_status);
}

rota_promise rota_file_read_async(rota_loop *loop, int fd, size_t size, int64_t offset)
{
    RETURN_PROMISE(rota_file_read, loop, fd, size, offset, got_data);
}

rota_promise rota_file_read_all_async(rota_loop *loop, const char *path, size_t limit)
{
    RETURN_PROMISE(rota_file_read_all, loop, path, limit, got_data);
}

rota_promise rota_file_write_async(rota_loop *loop, int fd, const void *data, size_t size,
                                   int64_t offset)
{
    RETURN_PROMISE(rota_file_write, loop, fd, data, size, offset, rota__promised_status);
}

rota_promise rota_file_sync_async(rota_loop *loop, int fd)
{
    RETURN_PROMISE(rota_file_sync, loop, fd, rota__promised_status);
}

rota_promise rota_file_stat_async(rota_loop *loop, const char *path)
{
    RETURN_PROMISE(rota_file_stat, loop, path, got_info);
}

rota_promise rota_file_fstat_async(rota_loop *loop, int fd)
{
    RETURN_PROMISE(rota_file_fstat, loop, fd, got_info);
}

rota_promise rota_file_list_async(rota_loop *loop, const char *path)
{
    RETURN_PROMISE(rota_file_list, loop, path, got_entries);
}

rota_promise rota_file_rename_async(rota_loop *loop, const char *from, const char *to)
{
    RETURN_PROMISE(rota_file_rename, loop, from, to, rota__promised_status);
}

rota_promise rota_file_unlink_async(rota_loop *loop, const char *path)
{
    RETURN_PROMISE(rota_file_unlink, loop, path, rota__promised_status);
}

rota_promise rota_file_mkdir_async(rota_loop *loop, const char *path, unsigned mode)
{
    RETURN_PROMISE(rota_file_mkdir, loop, path, mode, rota__promised_status);
}

rota_promise rota_file_rmdir_async(rota_loop *loop, const char *path)
{
    RETURN_PROMISE(rota_file_rmdir, loop, path, rota__promised_status);
}
