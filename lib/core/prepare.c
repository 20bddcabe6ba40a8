/* Prepare hooks, which run before each poll in the order in which they were started. */
#include "core/callback.h"
#include "core/handle.h"
#include "core/phases.h"

struct prepare_hook {
    struct handle handle;
    struct list_node node;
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
    rota__handle_unref(loop, handle);
    struct prepare_hook *hook = (struct prepare_hook *)handle;
    hook->fn = fn;
    hook->arg = arg;
    list_append(&loop->prepare_hooks, &hook->node);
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
    for (struct list_node *next, *node = loop->prepare_hooks.first; node; node = next) {
        struct prepare_hook *hook = CONTAINER_OF(node, struct prepare_hook, node);
        next = node->next;
        if (!hook->fn) {
            list_remove(&loop->prepare_hooks, node);
            rota__handle_discard(loop, &hook->handle);
        }
    }
}

void rota__run_prepare_hooks(rota_loop *loop)
{
    /* These run in every turn, so they are no reason for a step to return early. */
    bool called_back = loop->called_back;
    /* A hook that is started during the phase waits for the next turn. */
    const struct list_node *last = loop->prepare_hooks.last;
    LIST_FOR_EACH (&loop->prepare_hooks, struct prepare_hook, node, hook) {
        CALL_BACK(loop, "prepare", hook->fn, loop, hook->arg);
        if (&hook->node == last)
            break;
    }
    drain(loop);
    drop_cancelled(loop);
    loop->called_back = called_back;
}
