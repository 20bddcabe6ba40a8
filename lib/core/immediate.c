/* Immediates. */
#include "core/callback.h"
#include "core/pace.h"
#include "core/phases.h"
#include "core/requests.h"

int rota_immediate_start(rota_loop *loop, rota_fn *fn, void *arg, rota_immediate *immediate)
{
    int error = loop_check(loop);
    if (error || !fn)
        return error ? error : -EINVAL;
    uint64_t id;
    error = request_add(loop, &loop->immediates, (struct call){fn, arg}, &id);
    if (!error && immediate)
        *immediate = (rota_immediate){loop, id};
    return error;
}

int rota_immediate_cancel(rota_immediate immediate)
{
    rota_loop *loop = immediate.loop;
    if (!loop_is_usable(loop))
        return stale_error(loop);
    return request_remove(loop, &loop->immediates, immediate.id).fn ? 0 : -ESTALE;
}

void rota__run_immediates(rota_loop *loop)
{
    for (uint64_t end = loop->immediates.tail;
         loop->immediates.head < end && !loop_is_forked(loop);) {
        struct call call = request_take_first(loop, &loop->immediates);
        CALL_BACK(loop, "immediate", call.fn, loop, call.arg);
        pace_end_callback(loop);
    }
}
