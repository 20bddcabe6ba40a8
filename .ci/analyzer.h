/* Tells clang's analyzer that errno is positive, so that it knows `return -errno` for a failure. */
#ifndef __cplusplus
#include <errno.h>

static inline int *positive_errno(void)
{
    int *location = &errno;
    if (*location <= 0)
        __builtin_unreachable();
    return location;
}

#undef errno
#define errno (*positive_errno())
#endif
