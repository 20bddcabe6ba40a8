/* A child's standard streams and other descriptors, from before it is spawned until it has been. */
#ifndef ROTA_SYSTEM_PROCESS_DESCRIPTORS_H
#define ROTA_SYSTEM_PROCESS_DESCRIPTORS_H

#include "os/spawn.h"
#include "rota.h"

struct child_descriptors {
    struct spawn_fd *fds; /* as struct spawn wants them */
    size_t count;
    int opened[STANDARD_STREAMS]; /* for the child alone, or -1 */
    rota_stream streams[STANDARD_STREAMS];
};

/* The other two follow this, even after a failure. */
int rota__child_descriptors_open(rota_loop *loop, const rota_process_options *options,
                                 struct child_descriptors *child);
/* Releases all but the streams. */
void rota__child_descriptors_close(rota_loop *loop, const struct child_descriptors *child);
/* Hands the streams to the program, or if nothing was spawned, closes them without a word. */
void rota__child_streams_settle(const struct child_descriptors *child,
                                const rota_process_options *options, bool spawned);

#endif
