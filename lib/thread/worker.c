/* Workers: a loop on a thread of its own, with a post queue each way.
 *
 * The parent builds the worker's loop, so that most failures are known at once. The thread runs and
 * frees it, and last of all ends the queue to the parent, which then joins the thread.
 */
#include "thread/worker.h"

#include "base/options.h"
#include "core/callback.h"
#include "core/handle.h"
#include "thread/post_queue.h"
#include "thread/thread.h"

/* Owned by the handle in the parent's loop, which outlasts the thread. */
struct worker {
    rota_worker_options options;
    const struct worker_calls *calls; /* may be NULL */
    void *arg;
    rota_worker outside; /* the handle in the parent's loop */
    rota_worker inside;  /* the one in the worker's; its loop is NULL once that is freed */
    rota_sender *inward;
    rota_sender *outward;
    pthread_t thread;
    bool joinable;
    atomic_bool aborted;
    /* These are written by the thread, and read once that is joined. */
    int status;
    struct unhandled unhandled;
};

/* A worker has two handles: one in its parent's loop, and one inside its own. */
struct worker_end {
    struct handle handle;
    struct worker *worker;
    bool inside;
};

static struct kind worker_kind;

static void discard(void *message, void *arg)
{
    const struct worker *worker = arg;
    if (worker->options.free_message)
        worker->options.free_message(message, worker->arg);
}

static void deliver(struct worker *worker, rota_message_fn *fn, rota_worker to, void *message)
{
    if (UNLIKELY(!fn || atomic_load_explicit(&worker->aborted, memory_order_relaxed)))
        discard(message, worker);
    else
        CALL_BACK(to.loop, "worker message", fn, to, message, worker->arg);
}

static void deliver_inside(rota_loop *loop, void *message, void *arg)
{
    (void)loop;
    struct worker *worker = arg;
    deliver(worker, worker->options.on_message, worker->inside, message);
}

static void deliver_outside(rota_loop *loop, void *message, void *arg)
{
    (void)loop;
    struct worker *worker = arg;
    deliver(worker, worker->options.on_reply, worker->outside, message);
}

static void wind_down(rota_loop *loop, void *arg)
{
    struct worker *worker = arg;
    rota_worker_unref(worker->inside);
    if (!worker->aborted)
        CALL_BACK(loop, "worker shutdown", worker->options.on_shutdown, worker->inside,
                  worker->arg);
}

static void join(struct worker *worker)
{
    if (worker->joinable)
        pthread_join(worker->thread, NULL);
    worker->joinable = false;
}

static void thread_ended(rota_loop *loop, void *arg)
{
    struct worker *worker = arg;
    join(worker);
    rota__post_queue_detach(worker->outward);
    rota__handle_close(loop, handle_find(loop, &worker_kind, worker->outside.id));
}

static const struct message_reader inward_reader = {deliver_inside, wind_down, discard};
static const struct message_reader outward_reader = {deliver_outside, thread_ended, discard};

static bool lingers(const struct worker *worker)
{
    rota_loop *loop = worker->inside.loop; /* NULL if a callback has freed it */
    return worker->calls && loop && !loop->alive && !worker->aborted &&
           worker->calls->lingers(loop, worker->arg);
}

static void *run_worker(void *arg)
{
    struct worker *worker = arg;
    int status = 0;
    if (worker->options.on_start)
        status = worker->options.on_start(worker->inside, worker->arg);
    if (status >= 0)
        status = rota_loop_run(worker->inside.loop);
    if (status == 0 && lingers(worker))
        status = rota_loop_run(worker->inside.loop);
    if (status == 0 && worker->aborted && worker->calls && worker->inside.loop)
        worker->calls->aborted(worker->inside.loop, worker->arg);
    worker->unhandled = *rota__unhandled(); /* freeing the loop may reject more */
    rota_loop_free(worker->inside.loop);
    worker->status = status;
    rota__post_queue_end(worker->outward);
    return NULL;
}

static void interrupt(struct worker *worker)
{
    worker->aborted = true;
    rota__post_queue_end(worker->inward);
    rota__post_queue_stop_loop(worker->inward);
}

static void abort_end(rota_loop *loop, struct handle *handle)
{
    (void)loop;
    const struct worker_end *end = (struct worker_end *)handle;
    if (!end->inside && end->worker->joinable)
        interrupt(end->worker);
}

static void release_worker(rota_loop *loop, struct worker *worker)
{
    rota_sender_release(worker->inward);
    rota_sender_release(worker->outward);
    rota__memory_free(&loop->memory, worker);
}

void rota__worker_pass_on(rota_loop *loop, int status, const struct unhandled *record,
                          bool is_heard)
{
    /* If the run is ending already, that is the failure to name. */
    if (!status || (!is_heard && loop->failure))
        return;
    if (status == -ROTA_EUNHANDLED)
        *rota__unhandled() = *record;
    if (!is_heard)
        loop->failure = status;
}

static void finish_end(rota_loop *loop, struct handle *handle)
{
    const struct worker_end *end = (struct worker_end *)handle;
    struct worker *worker = end->worker;
    if (end->inside) {
        worker->inside.loop = NULL;
        return;
    }
    if (!loop_is_forked(loop))
        join(worker);
    int status = worker->aborted && !worker->status ? -ECANCELED : worker->status;
    rota__worker_pass_on(loop, worker->status, &worker->unhandled,
                         worker->options.on_close != NULL);
    CALL_BACK(loop, "worker close", worker->options.on_close, loop, status, worker->arg);
    release_worker(loop, worker);
}

static struct kind worker_kind = {
    .name = "worker",
    .handle_size = sizeof(struct worker_end),
    .abort = abort_end,
    .finish = finish_end,
};

/* The worker_end keeps the loop alive, so its post queue does not need to. */
static int open_end(rota_loop *loop, struct worker *worker, bool inside)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &worker_kind, &handle);
    if (error)
        return error;
    rota_sender **queue = inside ? &worker->inward : &worker->outward;
    error = rota__post_queue_new(loop, inside ? &inward_reader : &outward_reader, worker, queue);
    if (error) {
        rota__handle_discard(loop, handle);
        return error;
    }
    rota_sender_unref(*queue);
    *(struct worker_end *)handle = (struct worker_end){*handle, worker, inside};
    *(inside ? &worker->inside : &worker->outside) = (rota_worker){loop, handle_id(handle)};
    return 0;
}

static int launch(rota_loop *loop, struct worker *worker)
{
    rota_loop *inner;
    int error = rota_loop_new(&worker->options.loop, &inner);
    if (!error)
        error = open_end(inner, worker, true);
    if (!error && worker->calls)
        error = worker->calls->prepare(inner, worker->arg);
    if (!error)
        error = open_end(loop, worker, false);
    if (!error)
        error = rota__thread_start(&worker->thread, run_worker, worker);
    if (!error)
        return 0;
    rota_loop_free(inner);
    if (worker->outward) {
        rota__post_queue_detach(worker->outward);
        rota__handle_discard(loop, handle_find(loop, &worker_kind, worker->outside.id));
    }
    return error;
}

int rota__worker_start(rota_loop *loop, const rota_worker_options *options,
                       const struct worker_calls *calls, void *arg, rota_worker *result)
{
    int error = options ? loop_check(loop) : -EINVAL;
    if (error)
        return error;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct worker *worker = memory_alloc(&loop->memory, sizeof *worker);
    if (!worker)
        return -ENOMEM;
    *worker = (struct worker){.options = *options, .calls = calls, .arg = arg, .joinable = true};
    error = launch(loop, worker);
    if (error)
        release_worker(loop, worker);
    else if (result)
        *result = worker->outside;
    return error;
}

int rota_worker_start(rota_loop *loop, const rota_worker_options *options, void *arg,
                      rota_worker *result)
{
    return rota__worker_start(loop, options, NULL, arg, result);
}

int rota_worker_send(rota_worker handle, void *message)
{
    const struct worker_end *end = handle_find(handle.loop, &worker_kind, handle.id);
    if (!end)
        return stale_error(handle.loop);
    const struct worker *worker = end->worker;
    int error = rota__post_queue_send(end->inside ? worker->outward : worker->inward, message);
    return error == -ESTALE ? -EPIPE : error;
}

int rota_worker_shutdown(rota_worker handle)
{
    const struct worker_end *end = handle_find(handle.loop, &worker_kind, handle.id);
    if (!end)
        return stale_error(handle.loop);
    rota__post_queue_end(end->worker->inward);
    return 0;
}

int rota_worker_abort(rota_worker handle)
{
    const struct worker_end *end = handle_find(handle.loop, &worker_kind, handle.id);
    if (!end)
        return stale_error(handle.loop);
    interrupt(end->worker);
    return 0;
}

int rota_worker_unref(rota_worker worker)
{
    return rota__handle_set_ref(worker.loop, &worker_kind, worker.id, false);
}

int rota_worker_ref(rota_worker worker)
{
    return rota__handle_set_ref(worker.loop, &worker_kind, worker.id, true);
}
