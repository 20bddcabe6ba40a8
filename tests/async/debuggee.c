/* For debugger.sh: stops inside an async function before its await, and again after. */
#include <rota.h>

void stop_here(void);

__attribute__((noinline)) void stop_here(void)
{
    __asm__ volatile("");
}

static rota_value debugged_function(rota_loop *loop, void *arg)
{
    (void)arg;
    stop_here();
    int64_t result = rota_await(rota_sleep(loop, rota_ms(1)), NULL);
    stop_here();
    return rota_result(result);
}

int main(void)
{
    rota_loop *loop;
    if (rota_loop_new(NULL, &loop) != 0)
        return 1;
    int failed = rota_async_start(loop, debugged_function, NULL) || rota_loop_run(loop);
    rota_loop_free(loop);
    return failed;
}
