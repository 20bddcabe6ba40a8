/* Who may use a loop: its own thread, in the process that made it. */
#include "core/loop.h"

unsigned rota__epoch = 1;

static void count_fork(void)
{
    rota__epoch++;
}

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

void rota__watch_for_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
}

int rota__loop_refusal(const rota_loop *loop)
{
    if (!loop)
        return -EINVAL;
    if (loop_is_forked(loop))
        return -ECHILD;
    return loop->epoch == rota__epoch ? -EPERM : -ECANCELED;
}

int rota__loop_claim(rota_loop *loop)
{
    int error = loop_check(loop);
    if (error)
        return error;
    if (!loop->thread) {
        loop->thread = current_thread();
        loop->meter.started = loop->meter.since = clock_now();
    }
    if (loop->thread != current_thread())
        return -EPERM;
    loop_set_driver(loop, loop->thread);
    return loop->running ? -EBUSY : 0;
}

const char *rota_loop_backend(const rota_loop *loop)
{
    return loop ? loop->backend_name : NULL;
}

const char *rota_loop_fallback_reason(const rota_loop *loop)
{
    return loop && loop->fallback.text[0] ? loop->fallback.text : NULL;
}
