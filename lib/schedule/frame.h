/* Frames, as the task phase sees them. */
#ifndef ROTA_SCHEDULE_FRAME_H
#define ROTA_SCHEDULE_FRAME_H

#include "core/loop.h"

/* If a frame is due at `now`, has it run in this turn and returns true. */
bool rota__frame_claim_turn(rota_loop *loop, int64_t now);

#endif
