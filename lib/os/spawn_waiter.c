/* Threads that each wait for one child. They can outlive any loop, so they own nothing but their
 * stacks. */
#include "config.h"

#include "base/list.h"
#include "os/cpu.h"
#include "os/spawn.h"
#include "os/system.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREAD_STACK = 256 * 1024 };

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

static int start_thread(void *(*wait)(void *), void *arg)
{
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return -error;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    struct cpu_pin pin;
    rota__cpu_lift_pin(&pin);
    error = pthread_create(&thread, &attributes, wait, arg);
    rota__cpu_restore_pin(&pin);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return -error;
}

int rota__reap_later(pid_t child)
{
    return start_thread(reap, (void *)(intptr_t)child);
}

#ifdef HAVE_EVENTFD

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

/* A thread that signals a child's exit. This is on its stack, and listed for as long as it runs. */
struct exit_thread {
    struct list_node node;
    pid_t child;
    int fd; /* the loop's; -1 once the loop is closing it */
    sem_t *listed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list exit_threads;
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
    exit_threads = (struct list){0};
    drop_lock();
}

static void add_fork_hooks(void)
{
    pthread_atfork(take_lock, drop_lock, forget_all);
    ever_started = true;
}

static void *signal_exit(void *model)
{
    struct exit_thread self = *(struct exit_thread *)model;
    take_lock();
    list_append(&exit_threads, &self.node);
    drop_lock();
    sem_post(self.listed);

    wait_for(self.child, WNOWAIT);
    take_lock();
    if (self.fd >= 0)
        eventfd_write(self.fd, 1);
    list_remove(&exit_threads, &self.node);
    drop_lock();
    return NULL;
}

int rota__exit_thread_start(pid_t child)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_hooks);
    int fd = checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (fd < 0)
        return fd;
    sem_t listed;
    sem_init(&listed, 0, 0);
    int error = start_thread(signal_exit, &(struct exit_thread){{0}, child, fd, &listed});
    while (!error && sem_wait(&listed) < 0)
        continue;
    sem_destroy(&listed);
    if (error)
        close(fd);
    return error ? error : fd;
}

void rota__exit_thread_forget(int fd)
{
    /* With no fork hooks yet, the lock must not be taken. */
    if (!ever_started)
        return;
    take_lock();
    LIST_FOR_EACH (&exit_threads, struct exit_thread, node, thread) {
        if (thread->fd == fd)
            thread->fd = -1;
    }
    drop_lock();
}

#else

int rota__exit_thread_start(pid_t child)
{
    (void)child;
    return -ENOTSUP;
}

void rota__exit_thread_forget(int fd)
{
    (void)fd;
}

#endif
