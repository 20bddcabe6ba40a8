#include "config.h"

#include "os/spawn.h"

#include "base/compiler.h"
#include "os/cpu.h"
#include "os/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#elif !defined(__linux__)
extern char **environ;
#endif

#ifdef POSIX_SPAWN_SETSID
#define SESSION_FLAG POSIX_SPAWN_SETSID
#else
#define SESSION_FLAG POSIX_SPAWN_SETPGROUP
#endif

enum { MOST_PROBED = 65536 };

/* The posix_spawn family returns positive errnos, and so do these. */

static int add_stream(posix_spawn_file_actions_t *actions, int source, int target)
{
    if (source == SPAWN_NULL)
        return posix_spawn_file_actions_addopen(actions, target, "/dev/null", O_RDWR, 0);
    if (source == SPAWN_OUTPUT)
        source = STDOUT_FILENO;
    if (source != SPAWN_INHERIT)
        return posix_spawn_file_actions_adddup2(actions, source, target);
#ifdef POSIX_SPAWN_CLOEXEC_DEFAULT
    if (fcntl(target, F_GETFD) == 0)
        return posix_spawn_file_actions_addinherit_np(actions, target);
#endif
    return 0;
}

#if defined(HAVE_POSIX_SPAWN_FILE_ACTIONS_ADDCLOSEFROM_NP)

static int add_closing_of_others(posix_spawn_file_actions_t *actions)
{
    return posix_spawn_file_actions_addclosefrom_np(actions, STANDARD_STREAMS);
}

#elif defined(POSIX_SPAWN_CLOEXEC_DEFAULT)

static int add_closing_of_others(posix_spawn_file_actions_t *actions)
{
    (void)actions;
    return 0;
}

#else

static long highest_descriptor(void)
{
#ifdef F_MAXFD
    return fcntl(0, F_MAXFD);
#else
    DIR *listing = opendir("/proc/self/fd");
    if (!listing) {
        /* A container's limit can be a billion. */
        long limit = sysconf(_SC_OPEN_MAX);
        return (limit < 0 ? MOST_PROBED : SMALLER(limit, MOST_PROBED)) - 1;
    }
    long highest = -1;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        long fd = strtol(entry->d_name, NULL, 10);
        highest = LARGER(highest, fd);
    }
    closedir(listing);
    return highest;
#endif
}

static int add_closing_of_others(posix_spawn_file_actions_t *actions)
{
    int error = 0;
    for (int fd = (int)highest_descriptor(); !error && fd >= STANDARD_STREAMS; fd--) {
        int flags = fcntl(fd, F_GETFD);
        if (flags >= 0 && !(flags & FD_CLOEXEC))
            error = posix_spawn_file_actions_addclose(actions, fd);
        /* glibc refuses one that is above a limit that has since been lowered. */
        error = error == EBADF ? 0 : error;
    }
    return error;
}

#endif

static int add_directory(posix_spawn_file_actions_t *actions, const char *directory)
{
#if defined(HAVE_POSIX_SPAWN_FILE_ACTIONS_ADDCHDIR_NP)
    return posix_spawn_file_actions_addchdir_np(actions, directory);
#elif defined(HAVE_POSIX_SPAWN_FILE_ACTIONS_ADDCHDIR)
    return posix_spawn_file_actions_addchdir(actions, directory);
#else
    (void)actions, (void)directory;
    return ENOTSUP;
#endif
}

static int add_actions(posix_spawn_file_actions_t *actions, const struct spawn *spawn)
{
    int error = 0;
    for (int target = 0; !error && target < STANDARD_STREAMS; target++)
        error = add_stream(actions, spawn->streams[target], target);
    if (!error)
        error = add_closing_of_others(actions);
    if (!error && spawn->directory)
        error = add_directory(actions, spawn->directory);
    return error;
}

static int set_attributes(posix_spawnattr_t *attributes, const struct spawn *spawn)
{
    int flags = POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
    if (spawn->own_session)
        flags |= SESSION_FLAG;
#ifdef POSIX_SPAWN_CLOEXEC_DEFAULT
    flags |= POSIX_SPAWN_CLOEXEC_DEFAULT;
#endif
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    sigdelset(&signals, SIGKILL);
    sigdelset(&signals, SIGSTOP);
    posix_spawnattr_setsigdefault(attributes, &signals);
    return posix_spawnattr_setflags(attributes, (short)flags);
}

/* macOS's posix_spawnp looks for the program again once it has started, from this process's
 * directory, and so can report a running child as missing. */
static int launch(pid_t *child, const posix_spawn_file_actions_t *actions,
                  const posix_spawnattr_t *attributes, const struct spawn *spawn)
{
    char *const *argv = (char *const *)spawn->argv;
    char *const *environment = spawn->environment ? (char *const *)spawn->environment : environ;
    struct cpu_pin pin;
    rota__cpu_lift_pin(&pin);
    int error = strchr(argv[0], '/')
                    ? posix_spawn(child, argv[0], actions, attributes, argv, environment)
                    : posix_spawnp(child, argv[0], actions, attributes, argv, environment);
    rota__cpu_restore_pin(&pin);
    return error;
}

int rota__spawn(const struct spawn *spawn, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return -error;
    error = posix_spawnattr_init(&attributes);
    if (!error) {
        error = set_attributes(&attributes, spawn);
        if (!error)
            error = add_actions(&actions, spawn);
        if (!error)
            error = launch(child, &actions, &attributes, spawn);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return -error;
}
