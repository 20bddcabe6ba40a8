/* A loop group's life. */
#include "net/group/group.h"

#include "base/options.h"
#include "core/callback.h"
#include "core/timer.h"
#include "os/cpu.h"
#include "thread/thread.h"

#define DEFAULT_SHUTDOWN_TIMEOUT (30 * SECOND)

/* No callback may run until it is certain that rota_group_start() succeeds. */
enum { LAUNCH_PENDING, LAUNCH_DONE, LAUNCH_FAILED };

static int start_member(rota_worker self, void *arg)
{
    struct member *member = arg;
    const struct group *group = member->group;
    for (unsigned attempt = 0; group->launch == LAUNCH_PENDING; attempt++)
        rota__back_off(attempt);
    if (group->launch == LAUNCH_FAILED)
        return -ECANCELED;
    if (group->options.pin)
        rota__cpu_pin(member->index);
    member->self = self;
    int status = 0;
    if (group->options.on_start)
        status = group->options.on_start(self.loop, member->index, &member->arg);
    member->started = status >= 0;
    return status;
}

/* The first failure stands. */
static void shut_down(rota_loop *loop, struct group *group, int status)
{
    group->status = OR_DEFAULT(group->status, status);
    if (group->shutting)
        return;
    group->shutting = true;
    rota__group_close_ports(loop, group, true);
    rota__group_tell_members(group);
    int64_t timeout = OR_DEFAULT(group->options.shutdown_timeout.ns, DEFAULT_SHUTDOWN_TIMEOUT);
    rota__alarm_set(group->deadline, time_after(loop_now(loop), timeout));
}

static void cut_short(rota_loop *loop, struct group *group, int status)
{
    for (unsigned i = 0; i < group->size; i++)
        rota_worker_abort(group->members[i].worker);
    rota__group_close_ports(loop, group, false);
    shut_down(loop, group, status);
    rota__handle_close(loop, &group->handle);
}

static void time_out(rota_loop *loop, void *arg)
{
    struct group *group = arg;
    group->has_timed_out = true;
    cut_short(loop, group, -ETIMEDOUT);
}

/* A loop that ends for any reason takes the others with it, since its share would go unserved. */
static void member_closed(rota_loop *loop, int status, void *arg)
{
    const struct member *member = arg;
    struct group *group = member->group;
    if (status && !group->status) {
        group->has_failed = true;
        group->unhandled = *rota__unhandled();
        group->is_failure_heard = member->started && group->options.on_loop_close;
    }
    shut_down(loop, group, status);
    if (--group->running == 0) {
        rota_timer_cancel(group->deadline);
        rota__group_close_ports(loop, group, false);
        rota__handle_close(loop, &group->handle);
    }
    if (member->started)
        CALL_BACK(loop, "group loop close", group->options.on_loop_close, loop, status,
                  member->arg);
    rota__handle_release(loop, &group->handle);
}

static void abort_group(rota_loop *loop, struct handle *handle)
{
    struct group *group = (struct group *)handle;
    rota__group_close_ports(loop, group, false);
    if (group->running)
        shut_down(loop, group, -ECANCELED);
}

static void finish_group(rota_loop *loop, struct handle *handle)
{
    struct group *group = (struct group *)handle;
    rota_timer_cancel(group->deadline);
    ASSERT(!group->ports.first);
    for (unsigned i = 0; i < group->size; i++)
        rota__group_forget_ports(&group->members[i]);
    rota__memory_free(&loop->memory, group->members);
    if (group->launch != LAUNCH_DONE)
        return;
    if (group->has_failed)
        rota__worker_pass_on(loop, group->status, &group->unhandled,
                             group->is_failure_heard || group->options.on_close);
    CALL_BACK(loop, "group close", group->options.on_close, loop, group->status, group->arg);
}

struct kind rota__group_kind = {
    .name = "group",
    .handle_size = sizeof(struct group),
    .abort = abort_group,
    .finish = finish_group,
};

static int add_member(rota_loop *loop, struct group *group)
{
    const rota_worker_options options = {
        .on_start = start_member,
        .on_message = rota__group_take_message,
        .on_shutdown = rota__group_shut_member_down,
        .on_reply = rota__group_take_reply,
        .on_close = member_closed,
        .free_message = rota__group_drop_message,
        .loop = group->options.loop,
    };
    struct member *member = &group->members[group->size];
    *member = (struct member){.group = group, .index = group->size, .arg = group->arg};
    int error = rota__worker_start(loop, &options, &rota__member_calls, member, &member->worker);
    if (error)
        return error;
    rota_worker_unref(member->worker);
    handle_hold(&group->handle);
    group->size++;
    group->running++;
    return 0;
}

static int launch(rota_loop *loop, struct group *group)
{
    unsigned size = OR_DEFAULT(group->options.loops, rota__cpu_count());
    group->members = memory_alloc(&loop->memory, size * sizeof *group->members);
    int error = group->members ? rota__alarm_new(loop, time_out, group, &group->deadline) : -ENOMEM;
    while (!error && group->size < size)
        error = add_member(loop, group);
    group->launch = error ? LAUNCH_FAILED : LAUNCH_DONE;
    return error;
}

int rota_group_start(rota_loop *loop, const rota_group_options *options, void *arg,
                     rota_group *result)
{
    static const rota_group_options defaults;
    options = options ? options : &defaults;
    if (options->loops > MAX_THREADS || options->shutdown_timeout.ns < 0)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct handle *handle;
    int error = rota__handle_new(loop, &rota__group_kind, &handle);
    if (error)
        return error;
    struct group *group = (struct group *)handle;
    group->options = *options;
    group->arg = arg;
    error = launch(loop, group);
    if (error)
        cut_short(loop, group, error);
    else if (result)
        *result = (rota_group){loop, handle_id(handle)};
    return error;
}

int rota_group_shutdown(rota_group handle)
{
    struct group *group = group_find(handle);
    if (!group)
        return stale_error(handle.loop);
    shut_down(handle.loop, group, 0);
    return 0;
}

int rota_group_abort(rota_group handle)
{
    struct group *group = group_find(handle);
    if (!group)
        return stale_error(handle.loop);
    cut_short(handle.loop, group, -ECANCELED);
    return 0;
}

int rota_group_size(rota_group handle)
{
    const struct group *group = rota__group_find_any_side(handle);
    return group ? (int)group->size : stale_error(handle.loop);
}

int rota_group_unref(rota_group group)
{
    return rota__handle_set_ref(group.loop, &rota__group_kind, group.id, false);
}

int rota_group_ref(rota_group group)
{
    return rota__handle_set_ref(group.loop, &rota__group_kind, group.id, true);
}
