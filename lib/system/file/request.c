#include "system/file/request.h"

#include "core/culprit.h"
#include "core/operation.h"
#include "system/file/order.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

enum {
    /* What one request may copy out of the kernel's cache in one turn. */
    BYTES_PER_TURN = 1024 * 1024,
    /* Outstanding requests and jobs, from which stats of paths go to the pool. */
    BUSY_THRESHOLD = 16,
    /* A forked child's copy of the backend would keep the fence up for as long as it lived. */
    FENCE_TIMEOUT_MS = 10000,
};

struct files {
    struct file_order order;
    struct file_request *reporting; /* while its callback runs */
    int fence; /* from open_file_fence(); -1 until the backend has been asked */
    bool pool_only;
};

static struct kind request_kind;

static struct files *files_of(const rota_loop *loop)
{
    return part_state(loop, &request_kind);
}

static bool can_be_cancelled(const struct file_request *request)
{
    return !request->task->uncancellable && !(request->task->consumes && request->progress);
}

/* Ending */

static void release(struct file_request *request)
{
    if (request->task->release)
        request->task->release(request);
    if (request->owned_fd >= 0)
        close(request->owned_fd);
    request->owned_fd = -1;
}

static void report(rota_loop *loop, struct file_request *request)
{
    ASSERT(!request->reported && handle_is_closed(&request->handle));
    request->reported = true;
    loop->outstanding--;
    if (!request->caller.fn)
        return;
    files_of(loop)->reporting = request;
    callback_begin(loop, request->task->name, request->caller.fn);
    request->task->call_back(loop, request);
    callback_end(loop);
    after_callback(loop);
}

/* Leaves the callback to the close phase, unless it is reported first. */
static void end(rota_loop *loop, struct file_request *request, int status)
{
    request->status = status;
    rota__file_order_leave(loop, &files_of(loop)->order, request);
    rota__handle_close(loop, &request->handle);
}

static void conclude(rota_loop *loop, struct file_request *request, int status)
{
    if (!loop_is_usable(loop) || (request->cancelled && request->task->discardable))
        status = -ECANCELED;
    end(loop, request, status);
    if (!loop_is_usable(loop))
        return;
    /* A successful open gives its descriptor away. */
    if (status == request->owned_fd && request->call.type == FILE_OPEN)
        request->owned_fd = -1;
    release(request);
    report(loop, request);
}

/* Making calls */

/* Returns whether there is another call to make. */
static bool take_result(rota_loop *loop, struct file_request *request, int result)
{
    request->place = REQUEST_HERE;
    if (request->call.type == FILE_OPEN && result >= 0)
        request->owned_fd = result;
    if (request->task->advance)
        result = request->task->advance(loop, request, result);
    if (result != FILE_NEXT_CALL)
        conclude(loop, request, result);
    return result == FILE_NEXT_CALL;
}

static int work(struct job *job)
{
    struct file_request *request = CONTAINER_OF(job, struct file_request, job);
    if (request->task->work)
        return request->task->work(request);
    if (request->call.type == FILE_CLOSE)
        request->owned_fd = -1;
    return rota__file_perform(&request->call);
}

static void proceed(rota_loop *loop, struct handle *handle);

static void job_done(rota_loop *loop, struct job *job, int result)
{
    struct file_request *request = CONTAINER_OF(job, struct file_request, job);
    if (take_result(loop, request, result))
        proceed(loop, &request->handle);
    rota__handle_release(loop, &request->handle);
}

/* These two return OPERATION_STARTED or a result. */

static int send_to_pool(rota_loop *loop, struct file_request *request)
{
    request->job.work = work;
    request->job.done = job_done;
    int error = rota__job_start(loop, &request->job, LANE_FILES);
    if (error)
        return request->task->uncancellable ? work(&request->job) : error;
    handle_hold(&request->handle);
    request->place = REQUEST_ON_POOL;
    return OPERATION_STARTED;
}

static void operation_ended(rota_loop *loop, const struct completion *completion)
{
    struct file_request *request =
        CONTAINER_OF(completion->operation, struct file_request, operation.base);
    if (request->place == REQUEST_ON_BACKEND) {
        int result = completion->result;
        if (result >= 0)
            rota__file_convert_status(&request->call);
        /* The kernel gave up or was interrupted, where a thread would have waited. */
        if (result == -EAGAIN || result == -EINTR || result == -ECANCELED)
            result = request->cancelled ? -ECANCELED : send_to_pool(loop, request);
        if (result != OPERATION_STARTED && take_result(loop, request, result))
            proceed(loop, &request->handle);
    }
    operation_done(loop, completion, &request->handle);
}

static bool needs_a_thread(const struct file_request *request)
{
    const struct file_call *call = &request->call;
    /* A kernel that finishes a transfer in the background, as it does for O_DIRECT, does not move
     * the descriptor's position. Only read(2) and write(2) always do. */
    if (call->offset == ROTA_FILE_POSITION)
        return true;
    /* A loop that another thread frees would not learn the outcome, and could leak a descriptor. */
    return request->task->work || call->type == FILE_OPEN || call->type == FILE_CLOSE;
}

static bool backend_takes(rota_loop *loop, const struct file_request *request)
{
    struct files *files = files_of(loop);
    const struct backend_calls *calls = loop->backend->calls;
    if (!calls->open_file_fence || files->pool_only || needs_a_thread(request))
        return false;
    if (files->fence < 0) {
        files->fence = calls->open_file_fence(loop->backend);
        files->pool_only = files->fence < 0 && files->fence != -EMFILE;
    }
    return files->fence >= 0;
}

static int send_to_backend_or_pool(rota_loop *loop, struct file_request *request)
{
    if (!backend_takes(loop, request))
        return send_to_pool(loop, request);
    request->operation.base.type = OPERATION_FILE;
    request->operation.base.complete = operation_ended;
    request->operation.call = &request->call;
    request->place = REQUEST_ON_BACKEND;
    return rota__operation_start(loop, &request->operation.base, &request->handle);
}

/* Making sure that a path's stat will not block doubles its cost. Many stats at once are cheaper
 * on the pool, where they share one wake-up. */
static bool is_cheaper_on_pool(const rota_loop *loop, const struct file_request *request)
{
    return request->call.type == FILE_STAT && request->call.path &&
           loop->outstanding >= BUSY_THRESHOLD;
}

static int attempt(struct file_request *request)
{
    if (request->task->work)
        return FILE_WOULD_BLOCK;
    struct file_call call = request->call;
    call.size = SMALLER(call.size, BYTES_PER_TURN);
    int result = rota__file_attempt(&call);
    if (call.type == FILE_CLOSE && result != FILE_WOULD_BLOCK)
        request->owned_fd = -1;
    return result;
}

/* Makes calls until one must be waited for, or the request has had its share of this turn. */
static void proceed(rota_loop *loop, struct handle *handle)
{
    struct file_request *request = (struct file_request *)handle;
    ASSERT(request->place == REQUEST_HERE);
    size_t progress = request->progress;
    while (!handle_is_closed(handle)) {
        if ((request->cancelled && can_be_cancelled(request)) || !loop_is_usable(loop)) {
            conclude(loop, request, -ECANCELED);
            return;
        }
        if (request->progress - progress >= BYTES_PER_TURN) {
            rota__handle_defer(loop, handle);
            return;
        }
        int result =
            is_cheaper_on_pool(loop, request) ? send_to_pool(loop, request) : attempt(request);
        if (result == FILE_WOULD_BLOCK)
            result = send_to_backend_or_pool(loop, request);
        if (result == OPERATION_STARTED || !take_result(loop, request, result))
            return;
    }
}

/* The request as a handle */

static void cancel(rota_loop *loop, struct file_request *request)
{
    request->cancelled = true;
    if (request->place == REQUEST_QUEUED)
        end(loop, request, -ECANCELED);
    else if (request->place == REQUEST_ON_BACKEND)
        rota__operation_stop(loop, &request->operation.base, &request->handle);
    else if (request->place == REQUEST_ON_POOL && !loop_is_forked(loop))
        rota__job_cancel(loop, &request->job);
}

static void abort_request(rota_loop *loop, struct handle *handle)
{
    struct file_request *request = (struct file_request *)handle;
    if (handle_is_closed(handle))
        return;
    request->status = -ECANCELED;
    cancel(loop, request);
}

/* The backend was closed with the operation unfinished, and the kernel may still be using it. */
static void await_fence(struct files *files)
{
    struct pollfd fence = {.fd = files->fence, .events = POLLIN};
    if (fence.fd < 0)
        return;
    while (poll(&fence, 1, FENCE_TIMEOUT_MS) < 0 && errno == EINTR)
        continue;
    close(files->fence);
    files->fence = -1;
}

void rota__file_request_discard(rota_loop *loop, struct file_request *request)
{
    loop_free(loop, request->block);
    loop_free(loop, request->paths);
    rota__handle_discard(loop, &request->handle);
}

static void finish_request(rota_loop *loop, struct handle *handle)
{
    struct file_request *request = (struct file_request *)handle;
    if (!request->reported) {
        if (loop->operations && !loop->backend && !loop_is_forked(loop))
            await_fence(files_of(loop));
        /* In a forked child, what the parent's thread has released is unknown. */
        if (request->place != REQUEST_ON_POOL)
            release(request);
        report(loop, request);
    }
    loop_free(loop, request->block);
    loop_free(loop, request->paths);
}

static int open_files(rota_loop *loop, void *state)
{
    (void)loop;
    ((struct files *)state)->fence = -1;
    return 0;
}

static void close_files(rota_loop *loop, void *state)
{
    struct files *files = state;
    if (files->fence >= 0)
        close(files->fence);
    rota__memory_free(&loop->memory, files->order.queues);
}

static void describe_request(struct handle *handle, struct listing *listing)
{
    const struct file_request *request = (struct file_request *)handle;
    rota__listing_add(listing, "file request", request->caller.fn, "(%s)", request->task->name);
}

static struct kind request_kind = {
    .name = "file request",
    .handle_size = sizeof(struct file_request),
    .state_size = sizeof(struct files),
    .open = open_files,
    .close = close_files,
    .pending = proceed,
    .abort = abort_request,
    .finish = finish_request,
    .describe = describe_request,
};

static int copy_paths(rota_loop *loop, struct file_request *request)
{
    struct file_call *call = &request->call;
    size_t size = strnlen(call->path, PATH_MAX) + 1;
    size_t new_size = call->new_path ? strnlen(call->new_path, PATH_MAX) + 1 : 0;
    if (size > PATH_MAX || new_size > PATH_MAX)
        return -ENAMETOOLONG;
    if (!(request->paths = loop_alloc(loop, size + new_size)))
        return -ENOMEM;
    call->path = memcpy(request->paths, call->path, size);
    if (call->new_path)
        call->new_path = memcpy(request->paths + size, call->new_path, new_size);
    return 0;
}

int rota__file_request_new(rota_loop *loop, const struct file_task *task,
                           const struct file_call *call, struct file_request **result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &request_kind, &handle);
    if (error)
        return error;
    struct file_request *request = (struct file_request *)handle;
    request->task = task;
    request->call = *call;
    request->owned_fd = -1;
    if (call->path && (error = copy_paths(loop, request)) != 0)
        rota__file_request_discard(loop, request);
    *result = request;
    return error;
}

int rota__file_request_start(rota_loop *loop, struct file_request *request,
                             struct file_caller caller)
{
    int error = request->paths ? 0 : rota__file_order_join(loop, &files_of(loop)->order, request);
    if (error) {
        rota__file_request_discard(loop, request);
        return error;
    }
    if (request->paths)
        rota__handle_defer(loop, &request->handle);
    if (request->call.type == FILE_CLOSE)
        request->owned_fd = request->call.fd;
    request->caller = caller;
    loop->outstanding++;
    if (caller.handle)
        *caller.handle = (rota_file_request){loop, handle_id(&request->handle)};
    return 0;
}

int rota__file_request_reserve(rota_loop *loop, struct file_request *request, size_t size)
{
    char *block = size < PTRDIFF_MAX ? loop_alloc(loop, size + 1) : NULL;
    if (!block)
        return -ENOMEM;
    if (request->progress)
        memcpy(block, request->data, request->progress);
    loop_free(loop, request->block);
    request->block = block;
    request->data = block;
    request->size = size;
    return 0;
}

void *rota__file_keep_block(rota_loop *loop)
{
    struct file_request *request = files_of(loop)->reporting;
    void *block = request->block;
    request->block = NULL;
    return block;
}

void rota__file_call_back_status(rota_loop *loop, const struct file_request *request)
{
    ((rota_status_fn *)request->caller.fn)(loop, request->status, request->caller.arg);
}

int rota_file_cancel(rota_file_request handle)
{
    struct file_request *request = handle_find(handle.loop, &request_kind, handle.id);
    if (!request)
        return stale_error(handle.loop);
    if (can_be_cancelled(request))
        cancel(handle.loop, request);
    return 0;
}
