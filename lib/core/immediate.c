/* Immediates. A handle is a position in the queue, plus one. */
#include "core/callback.h"
#include "core/phases.h"

int rota_immediate_start(rota_loop *loop, rota_fn *fn, void *arg, rota_immediate *immediate)
{
    int error = loop_check(loop);
    if (error || !fn)
        return error ? error : -EINVAL;
    if (!queue_make_room(&loop->immediates, &loop->memory))
        return -ENOMEM;
    queue_push(&loop->immediates, fn, arg);
    loop->alive++;
    if (immediate)
        *immediate = (rota_immediate){loop, loop->immediates.tail};
    return 0;
}

int rota_immediate_cancel(rota_immediate immediate)
{
    rota_loop *loop = immediate.loop;
    if (!loop_is_usable(loop) || immediate.id <= loop->immediates.head ||
        immediate.id > loop->immediates.tail)
        return stale_error(loop);
    struct call *call = queue_at(&loop->immediates, immediate.id - 1);
    if (!call->fn)
        return -ESTALE;
    call->fn = NULL;
    loop->alive--;
    return 0;
}

void rota__run_immediates(rota_loop *loop)
{
    for (uint64_t end = loop->immediates.tail; loop->immediates.head != end;) {
        struct call call = queue_pop(&loop->immediates);
        loop->alive -= call.fn != NULL;
        CALL_BACK(loop, "immediate", call.fn, loop, call.arg);
    }
}
