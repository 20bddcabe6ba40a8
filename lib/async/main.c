/* rota_main(): makes a loop, runs one async function on it, and frees it. */
#include "core/loop.h"

#include <errno.h>

struct program {
    rota_main_fn *fn;
    void *arg;
    int result;
};

static rota_value run_program(rota_loop *loop, void *arg)
{
    struct program *program = arg;
    loop->kept_by_main = true;
    program->result = program->fn(loop, program->arg);
    if (program->result < 0)
        rota_loop_stop(loop);
    return rota_result(0);
}

int rota_main(const rota_loop_options *options, rota_main_fn *fn, void *arg)
{
    struct program program = {fn, arg, 0};
    rota_loop *loop = NULL;
    int error = fn ? rota_loop_new(options, &loop) : -EINVAL;
    if (!error)
        error = rota_async_start(loop, run_program, &program);
    if (!error)
        error = rota_loop_run(loop);
    rota_loop_free(loop); /* a function that is still waiting returns here */
    return error ? error : program.result;
}
