/* A call from when it leaves its caller until it is sent back. */
#include "async/function.h"
#include "async/portable.h"
#include "async/promise.h"
#include "core/callback.h"
#include "core/pace.h"
#include "net/group/call.h"

static void release(struct group_call *call)
{
    if (--call->holds > 0)
        return;
    if (call->counted_in)
        rota__group_drop_caller(call->counted_in);
    struct caller *caller = call->caller;
    if (!gate_pass(&caller->gate, &call->reply))
        notices_push(&caller->late, &call->reply);
}

/* The call must be held. */
static void cancel_targets(struct group_call *call, const struct call_target *except)
{
    if (atomic_exchange(&call->is_cancelled, true))
        return;
    for (unsigned i = 0; i < call->count; i++) {
        struct call_target *target = &call->targets[i];
        if (target == except)
            continue;
        call->holds++;
        if (!gate_pass(&target->member->gate, &target->cancel))
            call->holds--;
    }
}

void rota__call_cancel(struct group_call *call)
{
    unsigned holds = call->holds;
    do {
        if (holds == 0)
            return;
    } while (!atomic_compare_exchange_weak(&call->holds, &holds, holds + 1));
    cancel_targets(call, NULL);
    release(call);
}

static void finish(struct call_target *target, rota_value value)
{
    struct group_call *call = target->call;
    struct call_target *none = NULL;
    target->value = value;
    if (value.result < 0 && atomic_compare_exchange_strong(&call->first_failure, &none, target))
        cancel_targets(call, target);
    release(call);
}

static rota_value run_function(rota_loop *loop, void *arg)
{
    const struct call_target *target = arg;
    const struct group_call *call = target->call;
    target->reaction->source->function.name = (any_fn *)call->fn;
    return call->fn(loop, target->member->index, target->member->arg, call->arg);
}

/* The function has returned, and its scopes, which may have borrowed the call's arg, have ended. */
static void take_result(rota_loop *loop, void *arg)
{
    struct promise *reaction = promise_begin_step(arg);
    struct call_target *target = (struct call_target *)(uintptr_t)reaction->operation.id;
    rota_value value = reaction->value;
    promise_free(loop, reaction);
    target->reaction = NULL;
    loop->alive--;
    rota__value_hear(loop, &value);
    int error = rota__value_make_portable(loop, &value);
    if (error) {
        rota_value_free(&value);
        value.result = error;
    }
    finish(target, value);
}

static int start_function(rota_loop *loop, struct call_target *target)
{
    if (target->call->is_cancelled)
        return -ECANCELED;
    if (!loop_is_usable(loop))
        return -ESHUTDOWN;
    target->reaction = promise_new(loop, 0);
    if (!target->reaction)
        return -ENOMEM;
    target->reaction->step = take_result;
    target->reaction->operation.id = (uintptr_t)target;
    loop->alive++;
    rota__function_start_child(loop, run_function, target, target->reaction);
    return 0;
}

/* An inbox is also read while its loop is being freed, when it is too soon to drain. */
size_t rota__call_end_notice(rota_loop *loop)
{
    if (loop_is_usable(loop)) {
        after_callback(loop);
        pace_end_callback(loop);
    }
    return 1;
}

static size_t read_start(rota_loop *loop, struct notice *notice)
{
    struct call_target *target = CONTAINER_OF(notice, struct call_target, start);
    int error = start_function(loop, target);
    if (error)
        finish(target, rota_result(error));
    return rota__call_end_notice(loop);
}

static size_t read_cancel(rota_loop *loop, struct notice *notice)
{
    const struct call_target *target = CONTAINER_OF(notice, struct call_target, cancel);
    /* A loop that is being freed cancels its functions anyway. */
    if (target->reaction && target->reaction->source && loop_is_usable(loop))
        rota__promise_stop(loop, target->reaction->source);
    release(target->call);
    return rota__call_end_notice(loop);
}

void rota__call_send(struct group_call *call, struct group *group)
{
    struct member *members = group->members + call->first;
    call->holds = call->count;
    /* All are made first, since one that fails cancels the others. */
    for (unsigned i = 0; i < call->count; i++) {
        call->targets[i] = (struct call_target){.call = call,
                                                .member = &members[i],
                                                .start.read = read_start,
                                                .cancel.read = read_cancel};
    }
    for (unsigned i = 0; i < call->count; i++) {
        if (!gate_pass(&members[i].gate, &call->targets[i].start))
            finish(&call->targets[i], rota_result(-ESHUTDOWN));
    }
}
