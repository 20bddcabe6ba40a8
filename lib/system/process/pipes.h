/* A child's standard streams, from before it is spawned until it has been. */
#ifndef ROTA_SYSTEM_PROCESS_PIPES_H
#define ROTA_SYSTEM_PROCESS_PIPES_H

#include "os/spawn.h"
#include "rota.h"

struct process_stdio {
    int child_ends[STANDARD_STREAMS]; /* made for the child, or -1 */
    rota_stream streams[STANDARD_STREAMS];
};

/* Stores what the child is to get in `sources`. The other two follow, even after a failure. */
int rota__stdio_open(rota_loop *loop, const rota_process_options *options,
                     struct process_stdio *stdio, int sources[STANDARD_STREAMS]);
void rota__stdio_close_child_ends(const struct process_stdio *stdio);
/* Hands the streams to the program, or if nothing was spawned, closes them without a word. */
void rota__stdio_settle(const struct process_stdio *stdio, const rota_process_options *options,
                        bool spawned);

#endif
