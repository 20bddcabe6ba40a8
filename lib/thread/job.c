/* The program's own jobs. */
#include "async/promised.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/handle.h"
#include "core/pace.h"
#include "thread/pool.h"

struct program_job {
    struct handle handle;
    struct job job;
    rota_work_fn *work;
    void *work_arg;
    rota_status_fn *done;
    void *arg;
};

/* This runs only in a forked child. Otherwise report() frees the handle. */
static void finish_job(rota_loop *loop, struct handle *handle)
{
    const struct program_job *job = (struct program_job *)handle;
    CALL_BACK(loop, "job", job->done, loop, -ECANCELED, job->arg);
}

static void describe_job(struct handle *handle, struct listing *listing)
{
    const struct program_job *job = (struct program_job *)handle;
    rota__listing_add(listing, "job", (any_fn *)job->work, "on the pool");
}

static struct kind job_kind = {
    .name = "job",
    .handle_size = sizeof(struct program_job),
    .finish = finish_job,
    .describe = describe_job,
};

static int run_work(struct job *inner)
{
    const struct program_job *job = CONTAINER_OF(inner, struct program_job, job);
    return job->work(job->work_arg);
}

static void report(rota_loop *loop, struct job *inner, int result)
{
    struct program_job *job = CONTAINER_OF(inner, struct program_job, job);
    rota_status_fn *done = job->done;
    void *arg = job->arg;
    rota__handle_discard(loop, &job->handle);
    CALL_BACK(loop, "job", done, loop, result, arg);
    pace_end_callback(loop);
}

static int start(rota_loop *loop, rota_work_fn *work, void *work_arg, rota_status_fn *done,
                 void *arg, rota_job *result)
{
    struct handle *handle;
    int error = work ? rota__handle_new(loop, &job_kind, &handle) : -EINVAL;
    if (error)
        return error;
    struct program_job *job = (struct program_job *)handle;
    job->job.work = run_work;
    job->job.done = report;
    job->work = work;
    job->work_arg = work_arg;
    job->done = done;
    job->arg = arg;
    rota_job started = {loop, handle_id(handle)};
    error = rota__job_start(loop, &job->job, LANE_PROGRAM);
    if (error)
        rota__handle_discard(loop, handle);
    else if (result)
        *result = started;
    return error;
}

int rota_job_start(rota_loop *loop, rota_work_fn *work, rota_status_fn *done, void *arg,
                   rota_job *result)
{
    return start(loop, work, arg, done, arg, result);
}

int rota_job_cancel(rota_job handle)
{
    struct program_job *job = handle_find(handle.loop, &job_kind, handle.id);
    return job ? !rota__job_cancel(handle.loop, &job->job) : stale_error(handle.loop);
}

static void cancel_promised(rota_loop *loop, struct promise *promise, uint64_t id)
{
    (void)promise;
    rota_job_cancel((rota_job){loop, id});
}

rota_promise rota_job_start_async(rota_loop *loop, rota_work_fn *work, void *arg)
{
    static const struct promised_calls calls = {"a job", cancel_promised};
    struct promise *promise;
    rota_job job = {0};
    int error = rota__promised_new(loop, &calls, &promise);
    if (!error)
        error = start(loop, work, arg, rota__promised_status, promise, &job);
    return rota__promised_start(loop, promise, error, job.id);
}
