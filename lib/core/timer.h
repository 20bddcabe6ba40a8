/* The program's timers, and alarms, which are timers for the library's own use. */
#ifndef ROTA_CORE_TIMER_H
#define ROTA_CORE_TIMER_H

#include "core/loop.h"

enum { TIMER_REPEATS = 1, TIMER_UNREF = 2, TIMER_ALARM = 4 };

/* Half a cache line. Its deadline is in the wheel, under its index. */
struct timer {
    uint32_t generation;
    uint8_t flags;
    uint8_t level; /* of nesting, at which its callback will run */
    rota_fn *fn;
    void *arg;
    int64_t period;
};

/* An alarm starts unset, has no minimum or clamp, keeps no loop alive, and lasts until
 * rota_timer_cancel(). `fn` is the library's: no drain follows it. */
int rota__alarm_new(rota_loop *loop, rota_fn *fn, void *arg, rota_timer *alarm);
/* `deadline` is on loop_now()'s clock; NEVER unsets it. With a deadline that has passed, the alarm
 * fires in the next timer phase, or perhaps still in this one. Does nothing to a stale alarm. */
void rota__alarm_set(rota_timer alarm, int64_t deadline);

/* For the core. */
void rota__run_timers(rota_loop *loop);
void rota__timers_trim(rota_loop *loop);

#endif
