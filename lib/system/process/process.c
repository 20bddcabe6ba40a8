/* Child processes. A child's id stays valid until it is reaped, which closes its handle, so no
 * signal can reach a stranger. */
#include "async/promised.h"
#include "base/assert.h"
#include "base/options.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "os/system.h"
#include "system/notifier.h"
#include "system/process/descriptors.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

struct process {
    struct handle handle;
    struct operation poll; /* its descriptor is -1 if there is no notifier */
    rota_status_fn *on_exit;
    void *arg;
    pid_t id; /* 0 once it is no longer this loop's to reap */
    int status;
    bool detached;
    bool cancelled;
};

/* The child has exited, or is about to. */
static int reap(struct process *process)
{
    ASSERT(process->id > 0);
    int status = 0;
    int result;
    while ((result = checked(waitpid(process->id, &status, 0))) == -EINTR)
        continue;
    process->id = 0;
    if (result < 0)
        return result;
    return WIFEXITED(status) ? WEXITSTATUS(status) : ROTA_SIGNALLED + WTERMSIG(status);
}

static bool kill_if_attached(const struct process *process)
{
    ASSERT(process->id > 0); /* 0 would signal the whole process group */
    return !process->detached && kill(process->id, SIGKILL) == 0;
}

/* Kills or disowns a child that the loop will no longer wait for, and makes sure that it is reaped.
 */
static void abandon(struct process *process)
{
    if (kill_if_attached(process))
        reap(process);
    else if (waitpid(process->id, NULL, WNOHANG) == 0)
        rota__reap_later(process->id);
    process->id = 0;
}

static void close_process(rota_loop *loop, struct process *process, int status)
{
    if (handle_is_closed(&process->handle))
        return;
    process->status = process->cancelled ? -ECANCELED : status;
    rota__handle_close(loop, &process->handle);
    rota__operation_stop(loop, &process->poll, &process->handle);
}

static void abort_process(rota_loop *loop, struct handle *handle)
{
    struct process *process = (struct process *)handle;
    /* Killed here, so that the children die together before each is waited for. */
    if (process->id && !loop_is_forked(loop))
        kill_if_attached(process);
    close_process(loop, process, -ECANCELED);
}

static void finish_process(rota_loop *loop, struct handle *handle)
{
    struct process *process = (struct process *)handle;
    if (process->id && !loop_is_forked(loop))
        abandon(process);
    if (process->poll.fd >= 0)
        rota__notifier_close(process->poll.fd, loop_is_forked(loop));
    CALL_BACK(loop, "process exit", process->on_exit, loop, process->status, process->arg);
}

static void describe_process(struct handle *handle, struct listing *listing)
{
    const struct process *process = (struct process *)handle;
    rota__listing_add(listing, "process", (any_fn *)process->on_exit, "%d", (int)process->id);
}

static struct kind process_kind = {
    .name = "process",
    .handle_size = sizeof(struct process),
    .abort = abort_process,
    .finish = finish_process,
    .describe = describe_process,
};

static void exited(rota_loop *loop, const struct completion *completion)
{
    struct process *process = CONTAINER_OF(completion->operation, struct process, poll);
    if (!handle_is_closed(&process->handle))
        close_process(loop, process, completion->result < 0 ? completion->result : reap(process));
    operation_done(loop, completion, &process->handle);
}

static int await_exit(rota_loop *loop, struct process *process)
{
    int notifier = rota__exit_notifier(process->id);
    if (notifier == -ESRCH) {
        close_process(loop, process, reap(process));
        return 0;
    }
    int error = notifier_poll(loop, &process->poll, &process->handle, notifier, exited);
    if (error) {
        process->detached = false;
        abandon(process);
    }
    return error;
}

/* A user alone is refused, since it would keep this process's group, which may be root's. To the
 * kernel, an id of -1 means "leave it as it is". */
static bool has_valid_identity(const rota_process_options *options)
{
    enum { MOST_GROUPS = 65535 }; /* no system takes more */
    if (!options->group)
        return !options->user && !options->extra_group_count;
    if (options->extra_group_count > (options->extra_groups ? MOST_GROUPS : 0))
        return false;
    return *options->group != (gid_t)-1 && (!options->user || *options->user != (uid_t)-1);
}

static int spawn_with_identity(rota_loop *loop, struct spawn spawn,
                               const rota_process_options *options, pid_t *id)
{
    size_t extras = options->extra_group_count;
    gid_t *groups = memory_alloc(&loop->memory, (1 + extras) * sizeof *groups);
    if (!groups)
        return -ENOMEM;
    groups[0] = *options->group;
    if (extras)
        memcpy(groups + 1, options->extra_groups, extras * sizeof *groups);
    spawn.groups = groups;
    spawn.group_count = 1 + extras;
    spawn.user = options->user;
    int error = rota__spawn(&spawn, id);
    rota__memory_free(&loop->memory, groups);
    return error;
}

static int start(rota_loop *loop, struct process *process, const char *const *argv,
                 const rota_process_options *options)
{
    struct child_descriptors child;
    int error = rota__child_descriptors_open(loop, options, &child);
    struct spawn spawn = {
        .argv = argv,
        .environment = options->environment,
        .directory = options->directory,
        .own_session = options->detached,
        .fds = child.fds,
        .fd_count = child.count,
    };
    if (!error)
        error = options->group ? spawn_with_identity(loop, spawn, options, &process->id)
                               : rota__spawn(&spawn, &process->id);
    rota__child_descriptors_close(loop, &child);
    if (!error)
        error = await_exit(loop, process);
    rota__child_streams_settle(&child, options, !error);
    return error;
}

int rota_process_spawn(rota_loop *loop, const char *const *argv,
                       const rota_process_options *options, rota_status_fn *on_exit, void *arg,
                       rota_process *result)
{
    static const rota_process_options defaults;
    options = options ? options : &defaults;
    if (!argv || !argv[0] || !has_valid_identity(options))
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct handle *handle;
    int error = rota__handle_new(loop, &process_kind, &handle);
    if (error)
        return error;
    struct process *process = (struct process *)handle;
    *process = (struct process){*handle, {.fd = -1}, on_exit, arg, .detached = options->detached};
    error = start(loop, process, argv, options);
    if (error)
        rota__handle_discard(loop, handle);
    else if (result)
        *result = (rota_process){loop, handle_id(handle)};
    return error;
}

static void cancel_promised(rota_loop *loop, struct promise *promise, uint64_t id)
{
    (void)promise;
    rota_process_cancel((rota_process){loop, id});
}

rota_promise rota_process_spawn_async(rota_loop *loop, const char *const *argv,
                                      const rota_process_options *options, rota_process *result)
{
    static const struct promised_calls calls = {"a process", cancel_promised};
    struct promise *promise;
    rota_process process = {0};
    int error = rota__promised_new(loop, &calls, &promise);
    if (!error)
        error = rota_process_spawn(loop, argv, options, rota__promised_status, promise, &process);
    if (result)
        *result = process;
    return rota__promised_start(loop, promise, error, process.id);
}

int rota_process_id(rota_process handle)
{
    const struct process *process = handle_find(handle.loop, &process_kind, handle.id);
    return process ? process->id : stale_error(handle.loop);
}

int rota_process_kill(rota_process handle, int signal_number)
{
    int id = rota_process_id(handle);
    return id < 0 ? id : checked(kill(id, signal_number));
}

int rota_process_cancel(rota_process handle)
{
    struct process *process = handle_find(handle.loop, &process_kind, handle.id);
    if (!process)
        return stale_error(handle.loop);
    process->cancelled = true;
    /* Dying takes a while, which the loop need not spend waiting. */
    if (kill_if_attached(process))
        return rota_process_ref(handle);
    close_process(handle.loop, process, -ECANCELED);
    return 0;
}

int rota_process_unref(rota_process process)
{
    return rota__handle_set_ref(process.loop, &process_kind, process.id, false);
}

int rota_process_ref(rota_process process)
{
    return rota__handle_set_ref(process.loop, &process_kind, process.id, true);
}
