/* Threads that each wait for one child. They can outlive any loop, so they own nothing but their
 * stacks. */
#include "os/spawn.h"
#include "os/system.h"

#include <pthread.h>
#include <signal.h>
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

static int start_waiter(void *(*wait)(void *), void *arg)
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
    error = pthread_create(&thread, &attributes, wait, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return -error;
}

int rota__reap_later(pid_t child)
{
    return start_waiter(reap, (void *)(intptr_t)child);
}

#ifdef __linux__

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

/* On its thread's stack, and in a list for as long as the thread runs. */
struct herald {
    struct herald *next;
    pid_t child;
    int fd; /* the loop's; -1 once dismissed */
    sem_t *listed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct herald *heralds;
static atomic_bool ever_started;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void forget_all(void)
{
    heralds = NULL;
    drop_lock();
}

static void add_fork_hooks(void)
{
    pthread_atfork(take_lock, drop_lock, forget_all);
    ever_started = true;
}

static void *announce_exit(void *model)
{
    struct herald herald = *(struct herald *)model;
    take_lock();
    herald.next = heralds;
    heralds = &herald;
    drop_lock();
    sem_post(herald.listed);

    wait_for(herald.child, WNOWAIT);
    take_lock();
    if (herald.fd >= 0)
        eventfd_write(herald.fd, 1);
    struct herald **link = &heralds;
    while (*link != &herald)
        link = &(*link)->next;
    *link = herald.next;
    drop_lock();
    return NULL;
}

int rota__herald_start(pid_t child)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_hooks);
    int fd = checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (fd < 0)
        return fd;
    sem_t listed;
    sem_init(&listed, 0, 0);
    int error = start_waiter(announce_exit, &(struct herald){NULL, child, fd, &listed});
    while (!error && sem_wait(&listed) < 0)
        continue;
    sem_destroy(&listed);
    if (error)
        close(fd);
    return error ? error : fd;
}

void rota__herald_dismiss(int fd)
{
    /* With no fork hooks yet, the lock must not be taken. */
    if (!ever_started)
        return;
    take_lock();
    for (struct herald *herald = heralds; herald; herald = herald->next) {
        if (herald->fd == fd)
            herald->fd = -1;
    }
    drop_lock();
}

#endif
