/* Reads and writes, which go on until they are complete. */
#include "base/options.h"
#include "system/file/request.h"

#include <string.h>

enum {
    LARGEST_CALL = 1 << 30,
    /* For a file that does not know its size, as in /proc. */
    SMALLEST_GUESS = 4096,
};

/* Sets up the call for what is left. */
static int transfer_rest(struct file_request *request)
{
    request->call.buffer = request->data + request->progress;
    request->call.size = (unsigned)SMALLER(request->size - request->progress, LARGEST_CALL);
    return FILE_NEXT_CALL;
}

static void count_bytes(struct file_request *request, int count)
{
    ASSERT((size_t)count <= request->size - request->progress);
    request->progress += count;
    if (request->call.offset != ROTA_FILE_POSITION)
        request->call.offset += count;
}

static int advance_transfer(rota_loop *loop, struct file_request *request, int count)
{
    (void)loop;
    if (count < 0)
        return count;
    count_bytes(request, count);
    if (request->progress == request->size)
        return 0;
    if (count == 0)
        return request->call.type == FILE_WRITE ? -EIO : 0;
    return transfer_rest(request);
}

static void call_back_data(rota_loop *loop, const struct file_request *request)
{
    bool failed = request->status != 0;
    if (!failed && request->block)
        request->data[request->progress] = '\0';
    ((rota_file_data_fn *)request->caller.fn)(loop, request->status, failed ? NULL : request->data,
                                              failed ? 0 : request->progress, request->caller.arg);
}

static const struct file_task read_task = {.name = "file read",
                                           .advance = advance_transfer,
                                           .call_back = call_back_data,
                                           .discardable = true};
static const struct file_task consume_task = {.name = "file read",
                                              .advance = advance_transfer,
                                              .call_back = call_back_data,
                                              .consumes = true};
static const struct file_task write_task = {
    .name = "file write", .advance = advance_transfer, .call_back = rota__file_call_back_status};

struct transfer {
    enum file_call_type type;
    int fd;
    const void *bytes; /* NULL for a read into the loop's memory */
    size_t size;
    int64_t offset;
    bool borrows;
};

static const struct file_task *task_for(const struct transfer *transfer)
{
    if (transfer->type == FILE_WRITE)
        return &write_task;
    return transfer->offset == ROTA_FILE_POSITION ? &consume_task : &read_task;
}

static bool is_valid(const struct transfer *transfer, const struct file_caller *caller)
{
    bool needs_bytes = transfer->size && (transfer->borrows || transfer->type == FILE_WRITE);
    return (transfer->bytes || !needs_bytes) && (caller->fn || transfer->type == FILE_WRITE) &&
           transfer->offset >= ROTA_FILE_POSITION &&
           transfer->size <= (uint64_t)(INT64_MAX - LARGER(transfer->offset, 0));
}

static int start(rota_loop *loop, struct transfer transfer, struct file_caller caller)
{
    if (!is_valid(&transfer, &caller))
        return -EINVAL;
    struct file_call call = {.fd = transfer.fd, .type = transfer.type, .offset = transfer.offset};
    struct file_request *request;
    int error = rota__file_request_new(loop, task_for(&transfer), &call, &request);
    if (error)
        return error;
    if (transfer.borrows && transfer.bytes) {
        request->data = (char *)transfer.bytes;
        request->size = transfer.size;
    } else if ((error = rota__file_request_reserve(loop, request, transfer.size)) != 0) {
        rota__file_request_discard(loop, request);
        return error;
    } else if (transfer.bytes) {
        memcpy(request->data, transfer.bytes, transfer.size);
    }
    transfer_rest(request);
    return rota__file_request_start(loop, request, caller);
}

int rota_file_read(rota_loop *loop, int fd, size_t size, int64_t offset, rota_file_data_fn *fn,
                   void *arg, rota_file_request *request)
{
    struct transfer transfer = {FILE_READ, fd, NULL, size, offset, .borrows = false};
    return start(loop, transfer, FILE_CALLER(fn, arg, request));
}

int rota_file_read_into(rota_loop *loop, int fd, void *buffer, size_t size, int64_t offset,
                        rota_file_data_fn *fn, void *arg, rota_file_request *request)
{
    struct transfer transfer = {FILE_READ, fd, buffer, size, offset, .borrows = true};
    return start(loop, transfer, FILE_CALLER(fn, arg, request));
}

int rota_file_write(rota_loop *loop, int fd, const void *data, size_t size, int64_t offset,
                    rota_status_fn *fn, void *arg, rota_file_request *request)
{
    struct transfer transfer = {FILE_WRITE, fd, data, size, offset, .borrows = false};
    return start(loop, transfer, FILE_CALLER(fn, arg, request));
}

int rota_file_write_ref(rota_loop *loop, int fd, const void *data, size_t size, int64_t offset,
                        rota_status_fn *fn, void *arg, rota_file_request *request)
{
    struct transfer transfer = {FILE_WRITE, fd, data, size, offset, .borrows = true};
    return start(loop, transfer, FILE_CALLER(fn, arg, request));
}

/* A whole file: open, stat, read until the end, close. The buffer always has room for one byte more
 * than is expected or allowed, so that reading shows whether there is one. */

static int measure(rota_loop *loop, struct file_request *request, int fd)
{
    request->call.fd = fd;
    request->call.type = FILE_STAT;
    request->call.path = NULL;
    request->call.opened_with_flags = true;
    int error = rota__file_request_reserve(loop, request, sizeof(union file_status));
    request->call.buffer = request->data;
    return error ? error : FILE_NEXT_CALL;
}

static int read_up_to(rota_loop *loop, struct file_request *request, size_t size)
{
    request->call.type = FILE_READ;
    int error = rota__file_request_reserve(loop, request, SMALLER(size, request->whole.limit) + 1);
    return error ? error : transfer_rest(request);
}

static int begin_reading(rota_loop *loop, struct file_request *request)
{
    const rota_file_info *info = &((union file_status *)request->call.buffer)->info;
    if (info->type == ROTA_FILE_DIRECTORY)
        return -EISDIR;
    if (info->size > request->whole.limit)
        return -EFBIG;
    request->whole.expected = (size_t)info->size;
    return read_up_to(loop, request, OR_DEFAULT(request->whole.expected, SMALLEST_GUESS));
}

static int go_on_reading(rota_loop *loop, struct file_request *request, int count)
{
    count_bytes(request, count);
    if (request->progress > request->whole.limit)
        return -EFBIG;
    if (request->progress == request->size)
        return read_up_to(loop, request, 2 * request->size);
    if (count > 0 && request->progress != request->whole.expected)
        return transfer_rest(request);
    request->call.type = FILE_CLOSE;
    return FILE_NEXT_CALL;
}

static int advance_whole(rota_loop *loop, struct file_request *request, int result)
{
    if (result < 0)
        return result;
    switch (request->call.type) {
    case FILE_OPEN:
        return measure(loop, request, result);
    case FILE_STAT:
        return begin_reading(loop, request);
    case FILE_READ:
        return go_on_reading(loop, request, result);
    default:
        return 0;
    }
}

static const struct file_task whole_task = {.name = "file read",
                                            .advance = advance_whole,
                                            .call_back = call_back_data,
                                            .discardable = true};

int rota_file_read_all(rota_loop *loop, const char *path, size_t limit, rota_file_data_fn *fn,
                       void *arg, rota_file_request *handle)
{
    struct file_call call = {.type = FILE_OPEN, .path = path, .flags = O_RDONLY};
    struct file_request *request;
    int error = path && fn ? rota__file_request_new(loop, &whole_task, &call, &request) : -EINVAL;
    if (error)
        return error;
    request->whole.limit = SMALLER(limit, PTRDIFF_MAX);
    return rota__file_request_start(loop, request, FILE_CALLER(fn, arg, handle));
}
