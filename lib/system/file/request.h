/* A file request: a series of system calls, chosen by its task, and one callback.
 *
 * Each call is made at once if the kernel's caches can answer it, else by the backend if that can
 * take it, else on the pool.
 */
#ifndef ROTA_SYSTEM_FILE_REQUEST_H
#define ROTA_SYSTEM_FILE_REQUEST_H

#include "backends/backend.h"
#include "base/list.h"
#include "core/callback.h"
#include "core/handle.h"
#include "os/file.h"
#include "thread/pool.h"

/* From `advance`: the next call is set up. */
#define FILE_NEXT_CALL INT_MIN

struct file_request;

struct file_task {
    const char *name;
    /* Takes the result of a call. Returns FILE_NEXT_CALL or the request's; NULL passes it on. */
    int (*advance)(rota_loop *loop, struct file_request *request, int result);
    /* Runs on the pool in place of each call, unless it is NULL. */
    int (*work)(struct file_request *request);
    /* Frees what the task still holds when the request ends; may be NULL. */
    void (*release)(struct file_request *request);
    /* Runs the program's callback, which is not NULL. */
    void (*call_back)(rota_loop *loop, const struct file_request *request);
    bool discardable;   /* its outcome can be discarded, so a cancellation always succeeds */
    bool uncancellable; /* it runs even if it is cancelled or the pool refuses it */
    bool consumes;      /* it cannot put back what it has read, so progress rules out cancelling */
};

enum request_place { REQUEST_HERE, REQUEST_QUEUED, REQUEST_ON_BACKEND, REQUEST_ON_POOL };

/* The program's side of a request. */
struct file_caller {
    any_fn *fn;
    void *arg;
    rota_file_request *handle;
};

#define FILE_CALLER(fn, arg, handle) ((struct file_caller){(any_fn *)(fn), arg, handle})

struct file_request {
    struct handle handle;
    const struct file_task *task;
    struct file_call call;
    struct file_operation operation;
    struct job job;
    struct file_caller caller;
    enum request_place place;
    int status;
    bool cancelled;
    bool reported;

    char *paths;
    void *block; /* the loop's memory, or NULL */
    char *data;  /* the block, or borrowed bytes */
    size_t size;
    size_t progress;

    /* The task's own. */
    union {
        struct {
            size_t limit;
            size_t expected;
        } whole;
        struct {
            void *directory;
            size_t count;
        } listing;
    };
    int owned_fd; /* closed with the request, unless it is -1 */

    /* order.c's. */
    bool ordered;
    struct list_node node; /* while REQUEST_QUEUED */
};

/* Makes a request and copies the paths of `call`. Start it or discard it next. */
int rota__file_request_new(rota_loop *loop, const struct file_task *task,
                           const struct file_call *call, struct file_request **request);
void rota__file_request_discard(rota_loop *loop, struct file_request *request);
/* A request without a path waits its turn on its descriptor. On failure it is discarded. */
int rota__file_request_start(rota_loop *loop, struct file_request *request,
                             struct file_caller caller);
/* Gives `data` this size, with a spare byte after it, and keeps the first `progress` bytes. */
int rota__file_request_reserve(rota_loop *loop, struct file_request *request, size_t size);

/* Within a request's callback: takes over its block, which then goes to loop_free(). */
void *rota__file_keep_block(rota_loop *loop);

/* For tasks whose callback is a rota_status_fn or a rota_file_open_fn. */
void rota__file_call_back_status(rota_loop *loop, const struct file_request *request);

#endif
