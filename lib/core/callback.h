/* How the program's code is called: every callback is announced to the monitor, if that is on,
 * and followed by the drain. */
#ifndef ROTA_CORE_CALLBACK_H
#define ROTA_CORE_CALLBACK_H

#include "core/drain.h"

typedef void any_fn(void);

/* For a loop that is monitored; see monitor.c. */
void rota__monitor_begin(rota_loop *loop, const char *kind, any_fn *fn);
void rota__monitor_end(rota_loop *loop);
void rota__monitor_drain(rota_loop *loop, bool beginning);
/* Ends the previous phase and begins the one named. `name` is NULL at the end of the turn. */
void rota__monitor_phase(rota_loop *loop, const char *name);
/* The loop is about to sleep or return. */
void rota__monitor_rest(rota_loop *loop);

static inline void callback_begin(rota_loop *loop, const char *kind, any_fn *fn)
{
    if (UNLIKELY(loop->monitored))
        rota__monitor_begin(loop, kind, fn);
}

static inline void callback_end(rota_loop *loop)
{
    if (UNLIKELY(loop->monitored))
        rota__monitor_end(loop);
}

/* Runs the drain. Call it after callback_end(), once the caller's own state is consistent. */
static inline void after_callback(rota_loop *loop)
{
    loop->called_back = true;
    if (drain_is_due(loop) && !loop->drain_per_phase)
        rota__drain(loop);
}

/* Calls `fn`, unless it is NULL, then drains. Any handle may have been closed afterwards, but none
 * has been freed: only the close phase does that. */
#define CALL_BACK(loop, kind, fn, ...)                  \
    do {                                                \
        if (fn) {                                       \
            callback_begin(loop, kind, (any_fn *)(fn)); \
            (fn)(__VA_ARGS__);                          \
            callback_end(loop);                         \
            after_callback(loop);                       \
        }                                               \
    } while (0)

#endif
