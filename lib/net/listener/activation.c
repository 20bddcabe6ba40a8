/* Descriptors passed by a supervisor, under the protocol of sd_listen_fds(3). */
#include "os/set_id.h"
#include "rota.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_FD = 3, MAX_PASSED = 4096 };

/* A number that has been given out may since have been closed and reused. */
static atomic_bool taken[MAX_PASSED];

/* A service that is given a capability by setcap(8) still needs its sockets. A set-id program must
 * not serve a socket that its caller chose. */
static const char *passed_variable(const char *name)
{
    return started_set_id() ? NULL : getenv(name);
}

/* 0 if the variable is not set. */
static int number_in(const char *variable)
{
    const char *text = passed_variable(variable);
    if (!text)
        return 0;
    char *end;
    long long number = strtoll(text, &end, 10);
    return end == text || *end || number < 0 || number > INT_MAX ? -EINVAL : (int)number;
}

/* The variables are inherited too, so they count only in the process that they name. */
static int count_passed(void)
{
    int pid = number_in("LISTEN_PID");
    if (pid != getpid())
        return pid < 0 ? pid : 0;
    int count = number_in("LISTEN_FDS");
    return count > MAX_PASSED ? -E2BIG : count;
}

static int count_names(const char *names)
{
    int count = 1;
    for (; *names; names++)
        count += *names == ':';
    return count;
}

/* Compares the first of the names, and steps past it. */
static bool next_name_is(const char **names, const char *wanted)
{
    const char *name = *names ? *names : "unknown";
    size_t length = strcspn(name, ":");
    if (*names)
        *names += length + (name[length] == ':');
    return strlen(wanted) == length && memcmp(name, wanted, length) == 0;
}

int rota_activation_take(const char *name)
{
    int count = count_passed();
    if (count <= 0)
        return count ? count : -ENOENT;
    const char *names = passed_variable("LISTEN_FDNAMES");
    if (names && count_names(names) != count)
        return -EINVAL;

    /* Those that nobody asks for must not reach children either. */
    static atomic_bool secured;
    if (!atomic_exchange(&secured, true)) {
        for (int i = 0; i < count; i++)
            fcntl(FIRST_FD + i, F_SETFD, FD_CLOEXEC);
    }
    for (int i = 0; i < count; i++) {
        if ((!name || next_name_is(&names, name)) && !atomic_exchange(&taken[i], true))
            return fcntl(FIRST_FD + i, F_GETFD) < 0 ? -errno : FIRST_FD + i;
    }
    return -ENOENT;
}
