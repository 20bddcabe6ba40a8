/* Making and freeing a loop. */
#include "base/options.h"
#include "core/drain.h"
#include "core/loop.h"
#include "core/operation.h"
#include "core/pace.h"
#include "core/timer.h"
#include "core/wake.h"
#include "os/system.h"

#include <string.h>

static void release_memory(rota_loop *loop)
{
    rota__memory_free(&loop->memory, loop->ticks.calls);
    rota__memory_free(&loop->memory, loop->microtasks.calls);
    rota__memory_free(&loop->memory, loop->immediates.calls);
    rota__blocks_destroy(&loop->blocks);
    rota__wheel_destroy(&loop->wheel);
    rota__slab_destroy(&loop->timers);
    struct memory memory = loop->memory;
    rota__memory_free(&memory, loop);
}

int rota_loop_new(const rota_loop_options *options, rota_loop **result)
{
    static const rota_loop_options defaults;
    options = options ? options : &defaults;
    if (!result)
        return -EINVAL;
    *result = NULL;
    if ((unsigned)options->clock > ROTA_CLOCK_MANUAL || options->spin.ns < 0)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    rota__watch_for_forks();

    struct memory memory;
    rota__memory_init(&memory, options->allocator);
    rota_loop *loop = memory_alloc(&memory, sizeof *loop);
    if (!loop)
        return -ENOMEM;
    memset(loop, 0, offsetof(rota_loop, wheel));
    loop->memory = memory;
    loop->epoch = loop->birth_epoch = rota__epoch;
    loop->clock = options->clock;
    loop->drain_per_phase = options->drain_per_phase;
    loop->nested_clamp = !options->no_nested_clamp;
    loop->pace.share = SLICE;
    loop->spin = options->spin.ns;
    loop->buffer_limit = options->buffer_limit;
    rota__slab_init(&loop->timers, &loop->memory, sizeof(struct timer));
    rota__wheel_init(&loop->wheel, &loop->memory);
    rota__blocks_init(&loop->blocks, &loop->memory);

    int error =
        rota__backend_open(options->backend, &loop->memory, &loop->backend, &loop->fallback);
    if (error) {
        release_memory(loop);
        return error;
    }
    loop->backend_name = loop->backend->name;
    const char *trace_file = OR_DEFAULT(options->trace_file, rota__getenv("ROTA_TRACE"));
    if (trace_file && *trace_file && (error = rota_trace_start(loop, trace_file, 0)) != 0)
        rota_loop_free(loop);
    else
        *result = loop;
    return error;
}

/* Waits for the kernel to let go of every operation, so that ports and peers are released by the
 * time the loop is gone. A backend may refuse a thread that is not the loop's; closing it is then
 * enough to keep the kernel out of the loop's memory. */
static void await_operations(rota_loop *loop)
{
    while (loop->operations && !loop_is_forked(loop) &&
           loop->backend->calls->wait(loop->backend, NEVER) >= 0)
        rota__run_completions(loop);
}

void rota_loop_free(rota_loop *loop)
{
    if (!loop || loop->freeing)
        return;
    if (loop->running) {
        if (loop_is_driven_elsewhere(loop))
            return;
        loop->free_requested = !loop->kept_by_main;
        rota_loop_stop(loop);
        return;
    }
    loop->freeing = true;
    loop->epoch = 0;
    rota__drain_drop(loop);
    rota__handles_abort_first(loop);
    rota__parts_cancel(loop);
    rota__handles_abort(loop);
    await_operations(loop);
    if (!loop_is_forked(loop))
        rota__wait_for_wakers(loop);
    loop->backend->calls->close(loop->backend, loop_is_forked(loop));
    loop->backend = NULL;
    rota__handles_finish(loop);
    rota__parts_close(loop);
    release_memory(loop);
}
