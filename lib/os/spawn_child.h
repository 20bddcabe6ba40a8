/* What a child does before it starts its program. It may share the memory of its parent, whose
 * other threads run on. So it allocates nothing, and changes no state of the C library's. */
#ifndef ROTA_OS_SPAWN_CHILD_H
#define ROTA_OS_SPAWN_CHILD_H

#include "os/spawn.h"

/* Puts each source at its target, and closes all else above the standard streams but `*report_fd`.
 * That may move, and stays close-on-exec. */
int rota__child_set_descriptors(struct spawn_fd *fds, size_t count, int *report_fd);
int rota__child_set_identity(const struct spawn *spawn);

/* For the parent, around the whole time for which a child that sets its identity may share its
 * memory. Other threads wait to do the same, or to fork. */
void rota__identity_change_begin(void);
void rota__identity_change_end(void);

#endif
