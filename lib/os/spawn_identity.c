/* Giving a child its user and groups. The groups come first, while it still has the right to set
 * them. The real and the effective id are both set, and execve(2) then sets the saved one. */
#include "os/spawn_child.h"
#include "os/system.h"

#include <unistd.h>

#ifdef __linux__

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Where there are two calls, the older takes ids of 16 bits. */
#ifdef SYS_setreuid32
#define ID_CALL(name) SYS_##name##32
#else
#define ID_CALL(name) SYS_##name
#endif

/* The C library's functions would try to change every thread of the parent too. */
int rota__child_set_identity(const struct spawn *spawn)
{
    gid_t group = spawn->groups[0];
    if (syscall(ID_CALL(setgroups), spawn->group_count, spawn->groups) < 0 ||
        syscall(ID_CALL(setregid), group, group) < 0)
        return -errno;
    if (!spawn->user)
        return 0;
    if (syscall(ID_CALL(setreuid), *spawn->user, *spawn->user) < 0)
        return -errno;
    /* The kernel drops these only when root becomes another user. Otherwise the child would keep
     * the right to change back. A kernel that does not know the request has no such set. */
    int error = checked(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0L, 0L, 0L));
    return error == -EINVAL ? 0 : error;
}

/* When an id changes, Linux marks the memory as not dumpable, so that the new user cannot read it.
 * That memory is the parent's, which would lose its core dumps for good. So the parent takes the
 * mark off again, when no child of another identity can still be using the memory. */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool holds_lock; /* a sanitizer's vfork(2) may run the fork handlers */
static struct {
    bool dumpable;
    uid_t user;
    gid_t group;
} before;

static void before_fork(void)
{
    if (!holds_lock)
        pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    if (!holds_lock)
        pthread_mutex_unlock(&lock);
}

static void add_fork_hooks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
}

void rota__identity_change_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_hooks);
    pthread_mutex_lock(&lock);
    holds_lock = true;
    before.user = geteuid();
    before.group = getegid();
    before.dumpable = prctl(PR_GET_DUMPABLE, 0L, 0L, 0L, 0L) == 1;
}

void rota__identity_change_end(void)
{
    /* If the program has changed its own identity meanwhile, the mark is meant for it. */
    if (before.dumpable && before.user == geteuid() && before.group == getegid())
        prctl(PR_SET_DUMPABLE, 1L, 0L, 0L, 0L);
    holds_lock = false;
    pthread_mutex_unlock(&lock);
}

#else

int rota__child_set_identity(const struct spawn *spawn)
{
    gid_t group = spawn->groups[0];
    if (setgroups((int)spawn->group_count, spawn->groups) < 0 || setregid(group, group) < 0)
        return -errno;
    return spawn->user ? checked(setreuid(*spawn->user, *spawn->user)) : 0;
}

void rota__identity_change_begin(void)
{
}

void rota__identity_change_end(void)
{
}

#endif
