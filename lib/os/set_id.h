/* Whether the program runs as somebody other than whoever started it. */
#ifndef ROTA_OS_SET_ID_H
#define ROTA_OS_SET_ID_H

#include <stdbool.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/auxv.h>
#endif

/* On Linux, secure_getenv(3) also distrusts a program that has file capabilities, or that a
 * security module has moved to another domain. This does not. */
static inline bool started_set_id(void)
{
#ifdef __linux__
    return getauxval(AT_UID) != getauxval(AT_EUID) || getauxval(AT_GID) != getauxval(AT_EGID);
#else
    return issetugid();
#endif
}

#endif
