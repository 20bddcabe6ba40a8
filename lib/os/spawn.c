/* Starting a child with vfork(2), which copies no memory. posix_spawn(3) would not do: it cannot
 * set a user, and in some C libraries it cannot change directory, close the other descriptors,
 * start a session or report a missing program.
 *
 * On macOS and OpenBSD, and under some emulators and sanitizers, vfork(2) gives the child a copy of
 * the memory after all. So the child reports a failure through a pipe, not through a variable. */
#include "os/spawn.h"

#include "base/compiler.h"
#include "os/cpu.h"
#include "os/spawn_child.h"
#include "os/system.h"

#include <limits.h>
#include <paths.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
/* Its vfork(2) copies the memory as fork(2) does, and its manual says that it may be removed. */
#define vfork fork
#elif !defined(__linux__)
extern char **environ;
#elif !defined(WITH_ASAN)
/* The program may have AddressSanitizer although rota does not. That knows nothing of an async
 * function's stack, and its vfork(2) crashes on one. */
/* NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*) */
extern void __asan_init(void) __attribute__((weak, visibility("default")));
#define vfork() (__asan_init ? fork() : vfork())
#endif

/* FreeBSD's NSIG leaves out the real-time signals. */
#ifdef SIGRTMAX
#define LAST_SIGNAL SIGRTMAX
#else
#define LAST_SIGNAL (NSIG - 1)
#endif

struct launch {
    const struct spawn *spawn;
    char *const *environment;
    const char *search_path;
    int report_fd;               /* the child's end of the pipe */
    volatile bool shares_memory; /* the child sets this, so the parent sees it only if it is true */
};

static void reset_signals(void)
{
    for (int number = 1; number <= LAST_SIGNAL; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

/* Each of the run_ functions returns only if it fails. */
static int run_file(const struct launch *launch, const char *path)
{
    return checked(execve(path, (char *const *)launch->spawn->argv, launch->environment));
}

/* A directory of no length is the current one. */
static int run_from(const struct launch *launch, const char *directory, size_t length)
{
    const char *name = launch->spawn->argv[0];
    size_t name_size = strlen(name) + 1;
    char path[PATH_MAX];
    if (length + 1 + name_size > sizeof path)
        return -ENAMETOOLONG;
    memcpy(path, directory, length);
    if (length)
        path[length++] = '/';
    memcpy(path + length, name, name_size);
    return run_file(launch, path);
}

/* Whether the error concerns one directory of the path, so that the search goes on. */
static bool is_not_there(int error)
{
    return error == -ENOENT || error == -ENOTDIR || error == -ELOOP || error == -ENAMETOOLONG ||
           error == -ESTALE || error == -ENODEV || error == -ETIMEDOUT;
}

/* execvp(3) takes no environment, and gives a file that it cannot run to the shell. */
static int run_program(const struct launch *launch)
{
    const char *name = launch->spawn->argv[0];
    if (!name[0] || strchr(name, '/'))
        return run_file(launch, name);
    int failure = -ENOENT;
    for (const char *entry = launch->search_path;; entry++) {
        size_t length = strcspn(entry, ":");
        int error = run_from(launch, entry, length);
        if (error == -EACCES)
            failure = error;
        else if (!is_not_there(error))
            return error;
        entry += length;
        if (!*entry)
            return failure;
    }
}

/* The directory and the program are reached with the child's own rights. */
static _Noreturn NEVER_INLINE void be_child(struct launch *launch)
{
    const struct spawn *spawn = launch->spawn;
    int report_fd = launch->report_fd;
    launch->shares_memory = true;
    int error = rota__child_set_descriptors(spawn->fds, spawn->fd_count, &report_fd);
    if (!error && spawn->own_session && setsid() < 0)
        error = -errno;
    if (!error && spawn->groups)
        error = rota__child_set_identity(spawn);
    if (!error && spawn->directory)
        error = checked(chdir(spawn->directory));
    if (!error) {
        reset_signals();
        error = run_program(launch);
    }
    ssize_t written = write(report_fd, &error, sizeof error);
    (void)written;
    _exit(127);
}

static NEVER_INLINE pid_t start_child(struct launch *launch)
{
    /* NOLINTBEGIN(clang-analyzer-*fork): spawn_child.h says what the child may do. */
    pid_t child = vfork();
    if (child == 0)
        be_child(launch);
    /* NOLINTEND(clang-analyzer-*fork) */
    return checked(child);
}

/* Returns the child's error, or 0 if it has started the program, which closes the pipe. */
static int read_report(int fd, bool wait)
{
    while (wait && poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1) < 0)
        continue;
    int error;
    return read(fd, &error, sizeof error) == sizeof error ? error : 0;
}

static int launch_child(const struct spawn *spawn, pid_t *result)
{
    int report[2];
    int error = rota__pipe(report);
    if (error)
        return error;
    const char *search_path = getenv("PATH");
    struct launch launch = {
        .spawn = spawn,
        .environment = spawn->environment ? (char *const *)spawn->environment : environ,
        .search_path = search_path ? search_path : _PATH_DEFPATH,
        .report_fd = report[1],
    };
    pid_t child = start_child(&launch);
    close(report[1]);
    /* A child that shared this memory has reported by now. It is better not to wait for the end of
     * its pipe, which a process that another thread has just forked may be holding open. But only
     * that end proves that a child with another identity has stopped using this memory. */
    bool must_wait = !launch.shares_memory || spawn->groups;
    error = child < 0 ? child : read_report(report[0], must_wait);
    close(report[0]);
    if (!error)
        *result = child;
    while (error && child > 0 && checked(waitpid(child, NULL, 0)) == -EINTR)
        continue;
    return error;
}

int rota__spawn(const struct spawn *spawn, pid_t *child)
{
    /* No handler of the program's may run in the child, for a signal or for a cancellation. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    struct cpu_pin pin;
    rota__cpu_lift_pin(&pin);
    if (spawn->groups)
        rota__identity_change_begin();

    int error = launch_child(spawn, child);

    if (spawn->groups)
        rota__identity_change_end();
    rota__cpu_restore_pin(&pin);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}
