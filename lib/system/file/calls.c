/* The file operations that are one system call each. */
#include "system/file/request.h"

static void call_back_info(rota_loop *loop, const struct file_request *request)
{
    const union file_status *status = request->call.buffer;
    ((rota_file_info_fn *)request->caller.fn)(
        loop, request->status, request->status ? NULL : &status->info, request->caller.arg);
}

static const struct file_task open_task = {
    .name = "file open", .call_back = rota__file_call_back_status, .discardable = true};
static const struct file_task close_task = {
    .name = "file close", .call_back = rota__file_call_back_status, .uncancellable = true};
static const struct file_task stat_task = {
    .name = "file stat", .call_back = call_back_info, .discardable = true};
static const struct file_task change_task = {.name = "file change",
                                             .call_back = rota__file_call_back_status};

static int start(rota_loop *loop, const struct file_task *task, struct file_call call,
                 struct file_caller caller)
{
    struct file_request *request;
    int error = rota__file_request_new(loop, task, &call, &request);
    if (error)
        return error;
    if (call.type == FILE_STAT)
        error = rota__file_request_reserve(loop, request, sizeof(union file_status));
    request->call.buffer = request->data;
    if (!error)
        return rota__file_request_start(loop, request, caller);
    rota__file_request_discard(loop, request);
    return error;
}

static int start_on_path(rota_loop *loop, const struct file_task *task, struct file_call call,
                         struct file_caller caller)
{
    return call.path ? start(loop, task, call, caller) : -EINVAL;
}

int rota_file_open(rota_loop *loop, const char *path, int flags, unsigned mode,
                   rota_file_open_fn *fn, void *arg, rota_file_request *request)
{
    struct file_call call = {.type = FILE_OPEN, .path = path, .flags = flags, .mode = mode};
    return fn ? start_on_path(loop, &open_task, call, FILE_CALLER(fn, arg, request)) : -EINVAL;
}

int rota_file_close(rota_loop *loop, int fd, rota_status_fn *fn, void *arg,
                    rota_file_request *request)
{
    struct file_call call = {.fd = fd, .type = FILE_CLOSE};
    return start(loop, &close_task, call, FILE_CALLER(fn, arg, request));
}

int rota_file_sync(rota_loop *loop, int fd, rota_status_fn *fn, void *arg,
                   rota_file_request *request)
{
    struct file_call call = {.fd = fd, .type = FILE_SYNC};
    return start(loop, &change_task, call, FILE_CALLER(fn, arg, request));
}

int rota_file_stat(rota_loop *loop, const char *path, rota_file_info_fn *fn, void *arg,
                   rota_file_request *request)
{
    struct file_call call = {.type = FILE_STAT, .path = path};
    return fn ? start_on_path(loop, &stat_task, call, FILE_CALLER(fn, arg, request)) : -EINVAL;
}

int rota_file_fstat(rota_loop *loop, int fd, rota_file_info_fn *fn, void *arg,
                    rota_file_request *request)
{
    struct file_call call = {.fd = fd, .type = FILE_STAT};
    return fn ? start(loop, &stat_task, call, FILE_CALLER(fn, arg, request)) : -EINVAL;
}

int rota_file_rename(rota_loop *loop, const char *from, const char *to, rota_status_fn *fn,
                     void *arg, rota_file_request *request)
{
    struct file_call call = {.type = FILE_RENAME, .path = from, .new_path = to};
    return to ? start_on_path(loop, &change_task, call, FILE_CALLER(fn, arg, request)) : -EINVAL;
}

int rota_file_unlink(rota_loop *loop, const char *path, rota_status_fn *fn, void *arg,
                     rota_file_request *request)
{
    struct file_call call = {.type = FILE_UNLINK, .path = path};
    return start_on_path(loop, &change_task, call, FILE_CALLER(fn, arg, request));
}

int rota_file_mkdir(rota_loop *loop, const char *path, unsigned mode, rota_status_fn *fn, void *arg,
                    rota_file_request *request)
{
    struct file_call call = {.type = FILE_MKDIR, .path = path, .mode = mode};
    return start_on_path(loop, &change_task, call, FILE_CALLER(fn, arg, request));
}

int rota_file_rmdir(rota_loop *loop, const char *path, rota_status_fn *fn, void *arg,
                    rota_file_request *request)
{
    struct file_call call = {.type = FILE_RMDIR, .path = path};
    return start_on_path(loop, &change_task, call, FILE_CALLER(fn, arg, request));
}
