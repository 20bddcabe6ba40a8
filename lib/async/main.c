/* rota_main(): makes a loop, runs one async function on it, and frees it. */
#include "async/function.h"

#include <errno.h>

struct program {
    rota_main_fn *fn;
    void *arg;
    int result;
};

static void stop_loop(rota_value *value)
{
    rota_loop_stop(value->owner);
}

static rota_value run_program(rota_loop *loop, void *arg)
{
    struct program *program = arg;
    loop->kept_by_main = true;
    program->result = program->fn(loop, program->arg);
    return (rota_value){.destroy = program->result < 0 ? stop_loop : NULL, .owner = loop};
}

int rota_main(const rota_loop_options *options, rota_main_fn *fn, void *arg)
{
    struct program program = {fn, arg, 0};
    rota_loop *loop = NULL;
    int error = fn ? rota_loop_new(options, &loop) : -EINVAL;
    if (!error)
        error = rota__loop_claim(loop);
    if (!error)
        error = rota__function_start(loop, run_program, &program, (any_fn *)fn, false);
    if (!error)
        error = rota_loop_run(loop);
    rota_loop_free(loop); /* a function that is still waiting returns here */
    return error ? error : program.result;
}
