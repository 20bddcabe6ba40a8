/* Giving slices to the streams that wait in the rotations; see rotation.h. */
#ifndef ROTA_STREAM_SLICES_H
#define ROTA_STREAM_SLICES_H

#include "stream/state.h"

/* The kind's `run_backlog`. */
void rota__streams_run_slices(rota_loop *loop, void *part);

#endif
