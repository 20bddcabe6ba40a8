/* The caller's side of a call. */
#include "net/group/call.h"

#include "async/function.h"
#include "async/promised.h"
#include "async/value.h"
#include "base/options.h"
#include "core/culprit.h"

/* Moves the values that make up the outcome out of the call. */
static rota_value take_outcome(rota_loop *loop, struct group_call *call)
{
    struct call_target *only = call->gives_array ? call->first_failure : call->targets;
    if (only) {
        rota_value value = only->value;
        only->value = (rota_value){0};
        return value;
    }
    rota_value array = rota__value_array(loop, call->count);
    for (unsigned i = 0; array.result >= 0 && i < call->count; i++) {
        array.items[i] = call->targets[i].value;
        call->targets[i].value = (rota_value){0};
    }
    return array;
}

static void end_call(rota_loop *loop, struct group_call *call, rota_value outcome)
{
    struct promise *promise = call->promise;
    list_remove(&call->caller->calls, &call->node);
    loop->alive--;
    loop_free(loop, call);
    rota__promised_finish(loop, promise, outcome);
}

static size_t read_reply(rota_loop *loop, struct notice *notice)
{
    struct group_call *call = CONTAINER_OF(notice, struct group_call, reply);
    rota_value outcome = take_outcome(loop, call);
    for (unsigned i = 0; i < call->count; i++)
        value_destroy(&call->targets[i].value);
    end_call(loop, call, outcome);
    return rota__call_end_notice(loop);
}

static int open_caller(rota_loop *loop, void *state)
{
    return gate_open(loop, &((struct caller *)state)->gate);
}

static void cancel_calls(rota_loop *loop, void *state)
{
    struct caller *caller = state;
    gate_close(loop, &caller->gate);
    if (loop_is_forked(loop))
        return;
    LIST_FOR_EACH (&caller->calls, struct group_call, node, call)
        rota__call_cancel(call);
}

/* This part is newer than that of promises, so the functions that are awaiting these calls still
 * have their stacks. A loop that is called may be in here too, waiting for this one. So every
 * other wait is ended first, which lets the functions that this one is running return. */
static void await_calls(rota_loop *loop, void *state)
{
    struct caller *caller = state;
    while (caller->calls.first && loop_is_forked(loop))
        end_call(loop, CONTAINER_OF(caller->calls.first, struct group_call, node),
                 rota_result(-ECANCELED));
    if (caller->calls.first)
        rota__promises_abort(loop);
    for (unsigned attempt = 0; caller->calls.first; attempt++) {
        rota__back_off(attempt);
        for (struct lifo late = notices_take_all(&caller->late); late.first;)
            read_reply(loop, CONTAINER_OF(lifo_pop(&late), struct notice, node));
        drain(loop);
    }
}

static void list_calls(rota_loop *loop, void *state, struct listing *listing)
{
    (void)loop;
    const struct caller *caller = state;
    LIST_FOR_EACH (&caller->calls, struct group_call, node, call) {
        if (call->gives_array)
            rota__listing_add(listing, "group call", (any_fn *)call->fn, "on every loop");
        else
            rota__listing_add(listing, "group call", (any_fn *)call->fn, "on loop %u", call->first);
    }
}

static struct kind caller_kind = {
    .state_size = sizeof(struct caller),
    .open = open_caller,
    .cancel = cancel_calls,
    .close = await_calls,
    .list = list_calls,
};

static void cancel_call(rota_loop *loop, struct promise *promise, uint64_t call)
{
    (void)promise;
    if (!loop_is_forked(loop))
        rota__call_cancel((struct group_call *)(uintptr_t)call);
}

/* Dropping the promise is how a program starts work that it does not wait for. */
static const struct promised_calls call_calls = {
    .name = "a function on a group's loop",
    .cancel = cancel_call,
    .withdrawn_if = UNHEARD_LOST,
    .runs_functions = true,
};

/* With no `index`, it is for every loop. */
static rota_promise start_call(rota_group handle, const unsigned *index, rota_group_fn *fn,
                               void *arg)
{
    rota_loop *loop = handle.loop;
    struct group *group = rota__group_find_any_side(handle);
    if (!group)
        return rota__rejected(loop, stale_error(loop));
    if (!fn || (index && *index >= group->size))
        return rota__rejected(loop, -EINVAL);
    unsigned count = index ? 1 : group->size;
    struct promise *promise;
    void *caller;
    int error = rota__promised_new(loop, &call_calls, &promise);
    if (!error)
        error = rota__part_open(loop, &caller_kind, &caller);
    struct group_call *call =
        error ? NULL : loop_alloc(loop, sizeof *call + count * sizeof *call->targets);
    if (!call)
        return rota__promised_start(loop, promise, OR_DEFAULT(error, -ENOMEM), 0);

    *call = (struct group_call){.promise = promise,
                                .gives_array = !index,
                                .caller = caller,
                                .counted_in = group_find(handle),
                                .fn = fn,
                                .arg = arg,
                                .reply.read = read_reply,
                                .first = index ? *index : 0,
                                .count = count};
    list_append(&call->caller->calls, &call->node);
    loop->alive++;
    if (call->counted_in)
        group->callers++;
    rota__call_send(call, group);
    return rota__promised_start(loop, promise, 0, (uintptr_t)call);
}

rota_promise rota_group_run(rota_group group, unsigned index, rota_group_fn *fn, void *arg)
{
    return start_call(group, &index, fn, arg);
}

rota_promise rota_group_run_all(rota_group group, rota_group_fn *fn, void *arg)
{
    return start_call(group, NULL, fn, arg);
}
