/* Frames, as the task phase sees them. */
#ifndef ROTA_SCHEDULE_FRAME_H
#define ROTA_SCHEDULE_FRAME_H

#include "core/loop.h"

/* If a frame is due at `now`, schedules it for this turn's frame phase and returns true. */
bool rota__frame_claim_turn(rota_loop *loop, int64_t now);

#endif
