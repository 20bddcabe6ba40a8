/* Resolving a path one name at a time, as the kernel does. */
#ifndef ROTA_SYSTEM_FILE_PATH_WALK_H
#define ROTA_SYSTEM_FILE_PATH_WALK_H

#include <sys/types.h>

/* `step` passes through no link, but may name one. `mode` is as lstat(2) gives it. */
typedef int path_step_fn(const char *step, mode_t mode, void *arg);

/* Visits each directory, link and file that the absolute `path` leads through, the last included.
 * A link is read only after its visit. Returns the first error from `visit`; where the path itself
 * leads no further, the walk just ends. */
int rota__path_walk(const char *path, path_step_fn *visit, void *arg);

#endif
