/* A timer as a promise. */
#include "async/promised.h"

static void cancel_sleep(rota_loop *loop, struct promise *promise, uint64_t id)
{
    rota_timer_cancel((rota_timer){loop, id});
    rota__promised_status(loop, -ECANCELED, promise);
}

rota_promise rota_sleep(rota_loop *loop, rota_duration delay)
{
    static const struct promised_calls calls = {"a timer", cancel_sleep, UNHEARD_LOST};
    struct promise *promise;
    rota_timer timer = {0};
    int error = rota__promised_new(loop, &calls, &promise);
    if (!error)
        error = rota_timer_start(loop, delay, rota__promised_done, promise, &timer);
    return rota__promised_start(loop, promise, error, timer.id);
}
