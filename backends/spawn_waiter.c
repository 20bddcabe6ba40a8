/* Threads that each wait for one child. They can outlive any loop, so they own no memory: all that
 * one knows fits in its argument. */
#include "backends/spawn.h"
#include "backends/system.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WAITER_STACK = 256 * 1024 };

static void wait_for(pid_t child, int flags)
{
    siginfo_t info;
    while (waitid(P_PID, (id_t)child, &info, WEXITED | flags) < 0 && errno == EINTR)
        continue;
}

static void *reap(void *child)
{
    wait_for((pid_t)(intptr_t)child, 0);
    return NULL;
}

static int start_waiter(void *(*wait)(void *), intptr_t arg)
{
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return -error;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, WAITER_STACK);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    error = pthread_create(&thread, &attributes, wait, (void *)arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return -error;
}

int rota__reap_later(pid_t child)
{
    return start_waiter(reap, child);
}

#ifdef __linux__

/* The child's id is waiting in the socket, which the thread owns. */
static void *announce_exit(void *socket)
{
    int fd = (int)(intptr_t)socket;
    pid_t child;
    if (read(fd, &child, sizeof child) == sizeof child)
        wait_for(child, WNOWAIT);
    /* Closing alone would go unnoticed while a forked child held a copy. */
    shutdown(fd, SHUT_RDWR);
    close(fd);
    return NULL;
}

int rota__exit_socket(pid_t child)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return -errno;
    int error = checked(write(fds[0], &child, sizeof child));
    if (error >= 0)
        error = start_waiter(announce_exit, fds[1]);
    if (!error)
        return fds[0];
    close(fds[0]);
    close(fds[1]);
    return error;
}

#endif
