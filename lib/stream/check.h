/* The stream's invariants. They hold between events, and whenever the program's code is running. */
#ifndef ROTA_STREAM_CHECK_H
#define ROTA_STREAM_CHECK_H

#include "stream/state.h"

/* These two do nothing unless assertions are on. */
void rota__stream_check(const struct stream *stream);
/* Every stream's, and those of the loop's budget. For the fault tests. */
void rota__streams_check(const rota_loop *loop);

static inline void stream_check(const struct stream *stream)
{
    if (ASSERTIONS_ARE_ON)
        rota__stream_check(stream);
}

#endif
