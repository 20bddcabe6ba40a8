/* The phases whose objects belong to the core. */
#ifndef ROTA_CORE_PHASES_H
#define ROTA_CORE_PHASES_H

#include "core/loop.h"

void rota__run_immediates(rota_loop *loop);
void rota__run_prepare_hooks(rota_loop *loop);

/* Waits for at most `max_wait`, or until the next timer, and delivers what arrives. */
int rota__run_poll(rota_loop *loop, int64_t max_wait);
/* Plans a trim if one is needed, and returns its real time or NEVER. */
int64_t rota__trim_schedule(rota_loop *loop);
/* Call this while loop->memory.surplus is set. Trims if it is time, and plans the next as above. */
int64_t rota__trim_when_due(rota_loop *loop);
/* Whether there is work that needs no waiting. */
bool rota__loop_is_busy(const rota_loop *loop);

#endif
