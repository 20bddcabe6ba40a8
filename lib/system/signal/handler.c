#include "system/signal/handler.h"

#include "base/assert.h"
#include "core/wake.h"
#include "os/system.h"

#include <sched.h>
#include <signal.h>

static struct {
    atomic_uint count;
    size_t catchers;
    struct sigaction earlier;
} signals[SIGNAL_LIMIT];

/* The handler takes no lock: it reads the list, and whoever unlinks waits for it to finish. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct signal_subscriber *_Atomic subscribers;
static atomic_uint handlers_running;
static sigset_t mask_before_fork;
static int fork_hooks_error;

static void handle_signal(int number)
{
    int saved_errno = errno;
    handlers_running++;
    signals[number].count++;
    for (struct signal_subscriber *subscriber = subscribers; subscriber;
         subscriber = subscriber->next) {
        subscriber->raised = true;
        rota__loop_wake(subscriber->loop);
    }
    handlers_running--;
    errno = saved_errno;
}

/* A disposition that the program has set since is left alone. */
static void restore_disposition(int number)
{
    struct sigaction current;
    if (sigaction(number, NULL, &current) == 0 && current.sa_handler == handle_signal)
        sigaction(number, &signals[number].earlier, NULL);
}

/* Signals stay blocked until the child has its dispositions back, so none sent to it is lost. */
static void before_fork(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_mutex_lock(&lock);
    pthread_sigmask(SIG_BLOCK, &all, &mask_before_fork);
}

static void after_fork(void)
{
    sigset_t mask = mask_before_fork;
    pthread_mutex_unlock(&lock);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void after_fork_in_child(void)
{
    for (int number = 1; number < SIGNAL_LIMIT; number++) {
        if (signals[number].catchers)
            restore_disposition(number);
        signals[number].catchers = 0;
    }
    subscribers = NULL;
    handlers_running = 0;
    after_fork();
}

static void add_fork_hooks(void)
{
    fork_hooks_error = pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

int rota__signal_join(struct signal_subscriber *subscriber)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_hooks);
    if (fork_hooks_error)
        return -fork_hooks_error;
    pthread_mutex_lock(&lock);
    subscriber->next = subscribers;
    subscribers = subscriber;
    pthread_mutex_unlock(&lock);
    return 0;
}

void rota__signal_leave(struct signal_subscriber *subscriber)
{
    pthread_mutex_lock(&lock);
    struct signal_subscriber *_Atomic *link = &subscribers;
    while (*link && *link != subscriber)
        link = &(*link)->next;
    if (*link)
        *link = subscriber->next;
    pthread_mutex_unlock(&lock);
    while (handlers_running)
        sched_yield();
}

/* Returning from the handler of a fault would only repeat the fault. */
static bool is_fault(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL;
}

int rota__signal_catch(int number, unsigned *count)
{
    if (number <= 0 || number >= SIGNAL_LIMIT || is_fault(number))
        return -EINVAL;
    struct sigaction action = {.sa_handler = handle_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    int error = 0;
    pthread_mutex_lock(&lock);
    *count = signals[number].count;
    if (!signals[number].catchers)
        error = checked(sigaction(number, &action, &signals[number].earlier));
    signals[number].catchers += !error;
    pthread_mutex_unlock(&lock);
    return error;
}

void rota__signal_release(int number)
{
    pthread_mutex_lock(&lock);
    ASSERT(signals[number].catchers > 0);
    if (--signals[number].catchers == 0)
        restore_disposition(number);
    pthread_mutex_unlock(&lock);
}

unsigned rota__signal_count(int number)
{
    return signals[number].count;
}
