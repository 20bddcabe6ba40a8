/* Prepare hooks. A loop has few, so they are a plain list. */
#include "core/callback.h"
#include "core/phases.h"

struct prepare_hook {
    struct prepare_hook *next;
    uint64_t id;
    rota_fn *fn; /* NULL once cancelled; the phase unlinks it */
    void *arg;
};

int rota_prepare_start(rota_loop *loop, rota_fn *fn, void *arg, rota_prepare *hook)
{
    int error = loop_check(loop);
    if (error || !fn)
        return error ? error : -EINVAL;
    struct prepare_hook *fresh = loop_alloc(loop, sizeof *fresh);
    if (!fresh)
        return -ENOMEM;
    *fresh = (struct prepare_hook){.id = ++loop->last_prepare_id, .fn = fn, .arg = arg};
    struct prepare_hook **link = &loop->prepare_hooks;
    while (*link)
        link = &(*link)->next;
    *link = fresh;
    if (hook)
        *hook = (rota_prepare){loop, fresh->id};
    return 0;
}

int rota_prepare_cancel(rota_prepare hook)
{
    struct prepare_hook *found = loop_is_usable(hook.loop) ? hook.loop->prepare_hooks : NULL;
    while (found && found->id != hook.id)
        found = found->next;
    if (!found || !found->fn)
        return stale_error(hook.loop);
    found->fn = NULL;
    return 0;
}

void rota__run_prepare_hooks(rota_loop *loop)
{
    uint64_t newest = loop->last_prepare_id;
    /* These run in every turn, so they are no reason for a step to return early. */
    bool called_back = loop->called_back;
    for (struct prepare_hook *hook, **link = &loop->prepare_hooks; (hook = *link) != NULL;) {
        if (hook->id <= newest)
            CALL_BACK(loop, "prepare", hook->fn, loop, hook->arg);
        if (hook->fn) {
            link = &hook->next;
        } else {
            *link = hook->next;
            loop_free(loop, hook);
        }
    }
    drain(loop);
    loop->called_back = called_back;
}
