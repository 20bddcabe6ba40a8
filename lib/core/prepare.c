/* Prepare hooks. They form a ring in starting order, and the loop points to the newest. */
#include "core/callback.h"
#include "core/handle.h"
#include "core/phases.h"

struct prepare_hook {
    struct handle handle;
    struct prepare_hook *next;
    rota_fn *fn; /* NULL once cancelled; the phase unlinks it */
    void *arg;
};

static struct kind hook_kind = {.handle_size = sizeof(struct prepare_hook)};

int rota_prepare_start(rota_loop *loop, rota_fn *fn, void *arg, rota_prepare *result)
{
    struct handle *handle;
    int error = fn ? rota__handle_new(loop, &hook_kind, &handle) : -EINVAL;
    if (error)
        return error;
    rota__handle_set_ref(loop, &hook_kind, handle_id(handle), false);
    struct prepare_hook *hook = (struct prepare_hook *)handle;
    struct prepare_hook *before = loop->prepare_hooks ? loop->prepare_hooks : hook;
    *hook = (struct prepare_hook){*handle, hook, fn, arg};
    hook->next = before->next;
    before->next = loop->prepare_hooks = hook;
    if (result)
        *result = (rota_prepare){loop, handle_id(handle)};
    return 0;
}

int rota_prepare_cancel(rota_prepare handle)
{
    struct prepare_hook *hook = handle_find(handle.loop, &hook_kind, handle.id);
    if (!hook || !hook->fn)
        return stale_error(handle.loop);
    hook->fn = NULL;
    return 0;
}

static void drop_cancelled(rota_loop *loop)
{
    struct prepare_hook *newest = loop->prepare_hooks;
    struct prepare_hook *before = newest;
    for (bool last = false; !last;) {
        struct prepare_hook *hook = before->next;
        last = hook == newest;
        if (hook->fn) {
            before = hook;
            continue;
        }
        if (last)
            loop->prepare_hooks = before == hook ? NULL : before;
        before->next = hook->next;
        rota__handle_discard(loop, &hook->handle);
    }
}

void rota__run_prepare_hooks(rota_loop *loop)
{
    /* These run in every turn, so they are no reason for a step to return early. */
    bool called_back = loop->called_back;
    const struct prepare_hook *newest = loop->prepare_hooks;
    const struct prepare_hook *hook = newest;
    do {
        hook = hook->next;
        CALL_BACK(loop, "prepare", hook->fn, loop, hook->arg);
    } while (hook != newest);
    drain(loop);
    drop_cancelled(loop);
    loop->called_back = called_back;
}
