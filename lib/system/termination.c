/* The request to terminate: the first SIGINT or SIGTERM. */
#include "core/handle.h"

#include <signal.h>

static const int signals[] = {SIGINT, SIGTERM};

struct termination {
    rota_fn *fn; /* NULL unless the watchers are open */
    void *arg;
    rota_signal watchers[COUNT_OF(signals)];
};

static struct kind termination_kind = {.state_size = sizeof(struct termination)};

static void stop_watching(struct termination *termination)
{
    termination->fn = NULL;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        rota_signal_close(termination->watchers[i]);
}

static void on_signal(rota_signal watcher, int number, void *arg)
{
    (void)number;
    struct termination *termination = arg;
    rota_fn *fn = termination->fn;
    stop_watching(termination);
    fn(watcher.loop, termination->arg);
}

static int start_watching(rota_loop *loop, struct termination *termination)
{
    const rota_signal_options options = {.on_signal = on_signal};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        rota_signal *watcher = &termination->watchers[i];
        int error = rota_signal_watch(loop, signals[i], &options, termination, watcher);
        if (error) {
            stop_watching(termination);
            return error;
        }
        rota_signal_unref(*watcher);
    }
    return 0;
}

int rota_on_termination(rota_loop *loop, rota_fn *fn, void *arg)
{
    void *state = NULL;
    int error = loop_check(loop);
    if (error || (error = rota__part_open(loop, &termination_kind, &state)) != 0)
        return error;
    struct termination *termination = state;
    if (!fn)
        stop_watching(termination);
    else if (!termination->fn && (error = start_watching(loop, termination)) != 0)
        return error;
    termination->fn = fn;
    termination->arg = arg;
    return 0;
}
