/* Linux's control groups, as far as they limit the process's use of the processors. */
#ifndef ROTA_OS_CGROUP_H
#define ROTA_OS_CGROUP_H

#include <limits.h>

/* The cores that the smallest quota pays for, rounded up, among the process's group and those of
 * its ancestors that are mounted. LONG_MAX if there is no quota. */
#ifdef __linux__
long rota__cgroup_cores(void);
#else
static inline long rota__cgroup_cores(void)
{
    return LONG_MAX;
}
#endif

#endif
